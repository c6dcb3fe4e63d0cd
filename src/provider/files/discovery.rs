//! Finds the files that a path, folder or glob stands for.

use std::path::{Path, PathBuf};

use crate::codec::read::Format;
use crate::context::Context;
use crate::diagnostic::{Error, ErrorKind, Result, invalid};
use crate::frame::Name;

pub(crate) struct Listed {
    pub path: PathBuf,
    /// From folders named `NAME=VALUE` below the one that was asked for, as partitioned exports have.
    pub tags: Vec<(Name, Name)>,
}

/// The files in the order of their names.
pub(crate) fn list(pattern: &str, context: &Context) -> Result<Vec<Listed>> {
    let path = match (pattern.strip_prefix("~/"), dirs::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => PathBuf::from(pattern),
    };
    let (root, found) = if pattern != "-" && !path.exists() && is_glob(&path) {
        let matches = glob::glob(&path.to_string_lossy()).map_err(|error| invalid!("{pattern}: {error}"))?;
        let matches = matches.collect::<Result<Vec<_>, _>>().map_err(|error| invalid!("{error}"))?;
        (path.ancestors().find(|it| !is_glob(it)).unwrap_or(&path), matches)
    } else if path.is_dir() {
        (&*path, vec![path.clone()])
    } else {
        return Ok(vec![Listed { path, tags: Vec::new() }]);
    };
    let (mut files, mut visited) = (Vec::new(), Vec::new());
    for path in found.into_iter().filter(|it| it == root || !is_hidden(it)) {
        if path.is_dir() { walk(&path, &mut files, &mut visited, context)? } else { files.push(path) }
    }
    files.sort();
    files.dedup();
    if files.is_empty() {
        return Err(no_data_files().context(pattern));
    }
    Ok(files.into_iter().map(|path| Listed { tags: partition_tags(&path, root), path }).collect())
}

/// The error for a folder or glob that gives nothing to read.
pub(super) fn no_data_files() -> Error {
    Error::new(ErrorKind::NotFound, "found no data files")
}

pub(super) fn is_glob(path: &Path) -> bool {
    path.to_string_lossy().contains(['*', '?', '['])
}

/// Also the bookkeeping of other programs, such as `_SUCCESS` and `~$book.csv`.
pub(super) fn is_hidden(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_bookkeeping = name.starts_with('_') && !name.contains('=') && Format::of_name(&name).is_none();
    name.starts_with('.') || name.starts_with("~$") || is_bookkeeping
}

/// `above` holds the folders that lead here, so that a link back to one of them is not followed.
fn walk(folder: &Path, files: &mut Vec<PathBuf>, above: &mut Vec<PathBuf>, context: &Context) -> Result<()> {
    context.check()?;
    let blame = |error| Error::from(error).context(folder.display());
    let real = folder.canonicalize().map_err(blame)?;
    if above.contains(&real) {
        return Ok(());
    }
    above.push(real);
    let mut skipped = Vec::new();
    for entry in folder.read_dir().map_err(blame)? {
        match entry.map_err(blame)?.path() {
            path if is_hidden(&path) => {}
            path if path.is_dir() => walk(&path, files, above, context)?,
            path if Format::of_name(&path.to_string_lossy()).is_some() => files.push(path),
            path => skipped.push(path),
        }
    }
    warn_of_skipped(&skipped, context);
    above.pop();
    Ok(())
}

/// Warns of the files in one folder that were passed over for their extensions.
pub(super) fn warn_of_skipped(skipped: &[PathBuf], context: &Context) {
    if let Some(first) = skipped.iter().min() {
        let others = if skipped.len() > 1 { format!(" and {} more", skipped.len() - 1) } else { String::new() };
        let warning = invalid!("skipped {}{others}: not named like a data file", first.display());
        context.warn(warning.help("a glob reads files whatever their extension"));
    }
}

/// The tags that the folders between `root` and `path` give.
pub(super) fn partition_tags(path: &Path, root: &Path) -> Vec<(Name, Name)> {
    let decode = |text| Name::from(percent_encoding::percent_decode_str(text).decode_utf8_lossy());
    let folders = path.strip_prefix(root).ok().and_then(Path::parent).into_iter().flatten();
    let pairs = folders.filter_map(|folder| folder.to_str()?.split_once('='));
    pairs.filter(|(_, value)| *value != "__HIVE_DEFAULT_PARTITION__").map(|(a, b)| (decode(a), decode(b))).collect()
}
