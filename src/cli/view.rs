//! The command `view`, which creates, replaces, refreshes and deletes views.

use std::path::PathBuf;

use super::show::print_script;
use super::store::{Retention, retention};
use super::{Options, progress, read_script, terminal};
use crate::context::Context;
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::engine::{Catalog, Session};
use crate::frame::{Array, Cell, Column, Frame, Type};
use crate::views::{self, Installed, ViewDefinition};

#[derive(clap::Subcommand)]
pub(crate) enum ViewCommand {
    /// Manage stored queries that stay up to date
    #[command(subcommand)]
    View(ViewAction),
}

#[derive(clap::Subcommand)]
pub(crate) enum ViewAction {
    /// Store a Flux query as a view, and backfill it
    Create {
        name: String,
        file: PathBuf,
        /// If a view has this name, give it the new query. Readers see the old rows until the new ones are complete
        #[arg(long)]
        replace: bool,
        /// How long its rows are kept, such as 90d, or `forever`
        #[arg(long, value_name = "D", value_parser = retention)]
        retention: Option<Retention>,
    },
    /// Print a view's sources, readers, retention period, state and query
    Show { name: String },
    /// Change how long a view keeps its rows
    Update {
        name: String,
        /// Such as 90d, or `forever`
        #[arg(long, value_name = "D", value_parser = retention)]
        retention: Retention,
    },
    /// Show each view, what it reads, whether its stored rows are up to date, and why they cannot be
    List,
    /// Store what is pending in one view or in all, as `serve` does. It also resumes a backfill or a replacement
    Refresh { name: Option<String> },
    /// Turn a view into a plain bucket, so that its sources can go
    Detach {
        name: String,
        /// Keep the rows as they are stored, without a refresh. For a view that is damaged or whose query fails
        #[arg(long)]
        stored: bool,
    },
    /// Remove a view and its rows
    Delete { name: String },
}

impl ViewCommand {
    pub(crate) fn run(self, options: &Options, session: &mut Session) -> Result<()> {
        let ViewCommand::View(action) = self;
        let (catalog, context) = (session.catalog(), session.evaluator.context());
        let refresh = |name: &str| progress::during(&context, || views::refresh(&catalog, name, &context));
        match action {
            ViewAction::Create { name, file, replace, retention } => {
                let (file_name, script) = (&file.display().to_string(), &read_script(&file)?);
                let definition = ViewDefinition { name: &name, file_name, script, retention: retention.map(|it| it.0) };
                if !replace && views::names(&catalog)?.contains(&name) {
                    return Err(Error::new(ErrorKind::Conflict, format!("there is already a view \"{name}\""))
                        .help("add --replace to give it this query"));
                }
                if progress::during(&context, || views::install(session, &definition, replace, &context))?
                    == Installed::Replaced
                {
                    session.engine.compact(&context);
                    terminal::say(&format!("replaced the view {name:?}\n"));
                    return Ok(());
                }
                let kept = format!(
                    "the view exists: `millrace view refresh {name}` resumes its backfill, and `view delete` removes it"
                );
                refresh(&name).map_err(|error| error.help(kept))?;
                terminal::say(&format!("created the view {name:?}\n"));
                Ok(())
            }
            ViewAction::Show { name } => show(options, &catalog, &name, &context),
            ViewAction::Update { name, retention } => {
                progress::during(&context, || views::set_view_retention(&catalog, &name, retention.0, &context))?;
                session.engine.compact(&context);
                Ok(())
            }
            ViewAction::Refresh { name: Some(name) } => refresh(&name),
            ViewAction::Refresh { name: None } => {
                let all = views::names(&catalog)?;
                Error::gather(all.iter().filter_map(|name| refresh(name).err()).collect())
            }
            ViewAction::Detach { name, stored: true } => views::detach_stored(&catalog, &name),
            ViewAction::Detach { name, stored: false } => {
                progress::during(&context, || views::detach(&catalog, &name, &context))
            }
            ViewAction::Delete { name } => views::delete(&catalog, &name).map(|()| session.engine.compact(&context)),
            ViewAction::List => options.print_listing(&context, "views", listing(&catalog, &context)?),
        }
    }
}

fn show(options: &Options, catalog: &Catalog, name: &str, context: &Context) -> Result<()> {
    let status = views::status(catalog, name, context)?;
    let mut facts = vec![("view", name.to_string()), ("sources", status.sources.join(", "))];
    facts.extend((!status.readers.is_empty()).then(|| ("read by", status.readers.join(", "))));
    facts.push(("retention", views::format_retention(status.retention)));
    facts.push(("up to date", matches!(status.is_fresh, Ok(true)).to_string()));
    facts.extend(status.is_fresh.err().map(|error| ("error", error.to_string())));
    facts.extend(status.pending_script.map(|_| ("replacement", "pending, and a refresh completes it".into())));
    print_script(options, &facts, &status.script.unwrap_or_default())
}

fn listing(catalog: &Catalog, context: &Context) -> Result<Frame> {
    let names = views::names(catalog)?;
    let statuses = names.iter().map(|name| views::status(catalog, name, context)).collect::<Result<Vec<_>>>()?;
    let sources: Vec<String> = statuses.iter().map(|status| status.sources.join(", ")).collect();
    let fresh = statuses.iter().map(|status| Cell::Bool(matches!(status.is_fresh, Ok(true))));
    let errors =
        statuses.iter().map(|status| status.is_fresh.as_ref().err().map_or(Cell::Null, |it| Cell::Str(&it.message)));
    let columns = vec![
        Column::row("name", Array::from_strs(names.iter().map(String::as_str))),
        Column::row("sources", Array::from_strs(sources.iter().map(String::as_str))),
        Column::row("up_to_date", Array::from_cells(Type::Bool, fresh)),
        Column::row("error", Array::from_cells(Type::Str, errors)),
    ];
    Ok(Frame::new(columns, [0, names.len()]))
}
