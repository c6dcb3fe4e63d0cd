//! The command `view`, which creates, refreshes and deletes views.

use std::path::PathBuf;

use super::{Options, progress, read_script, terminal};
use crate::context::Context;
use crate::diagnostic::Result;
use crate::engine::{Catalog, Session};
use crate::frame::{Array, Cell, Column, Frame, Type};
use crate::views;

#[derive(clap::Subcommand)]
pub(crate) enum ViewCommand {
    /// Manage stored queries that stay up to date
    #[command(subcommand)]
    View(ViewAction),
}

#[derive(clap::Subcommand)]
pub(crate) enum ViewAction {
    /// Store a Flux query as a view, and backfill it
    Create { name: String, file: PathBuf },
    /// Show each view, what it reads, whether its stored rows are up to date, and why they cannot be
    List,
    /// Store what is pending in one view or in all, as `serve` does. It also resumes a backfill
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
            ViewAction::Create { name, file } => {
                views::create(session, &name, &file.display().to_string(), &read_script(&file)?)?;
                let kept = format!(
                    "the view exists: `millrace view refresh {name}` resumes its backfill, and `view delete` removes it"
                );
                refresh(&name).map_err(|error| error.help(kept))?;
                terminal::say(&format!("created the view {name:?}\n"));
                Ok(())
            }
            ViewAction::Refresh { name: Some(name) } => refresh(&name),
            ViewAction::Refresh { name: None } => {
                let all = views::names(&catalog)?;
                crate::Error::gather(all.iter().filter_map(|name| refresh(name).err()).collect())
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
