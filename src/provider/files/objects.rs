//! Finds the objects that an `s3://` path stands for, by the rules that [`discovery`] has for files.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use glob::{MatchOptions, Pattern};
use parking_lot::Mutex;

use super::discovery::{self, is_glob, is_hidden};
use crate::codec::read::Format;
use crate::codec::read::remote::{ObjectStorage, ObjectVersion, RemoteObject};
use crate::context::Context;
use crate::diagnostic::{Error, ErrorKind, Result, invalid};
use crate::frame::Name;
#[cfg(feature = "s3")]
use crate::provider::objects::connect;

/// What a path in object storage starts with.
pub(super) const SCHEME: &str = "s3://";

#[cfg(not(feature = "s3"))]
fn connect(_bucket: &str) -> Result<Arc<dyn ObjectStorage>> {
    Err(Error::new(ErrorKind::Unsupported, "object storage needs the cargo feature `s3`"))
}

/// An object, a folder or a glob in one bucket of an object store.
pub(crate) struct ObjectPath {
    /// Unique in the process.
    id: u64,
    bucket: String,
    pattern: String,
    storage: Arc<dyn ObjectStorage>,
    /// The objects of the last listing by their keys, so that an unchanged one is not opened again.
    known: Mutex<HashMap<String, Arc<RemoteObject>>>,
}

/// An object, with the tags that its folders give it.
#[derive(Clone)]
pub(super) struct ListedObject {
    pub object: Arc<RemoteObject>,
    pub tags: Vec<(Name, Name)>,
}

/// What a query has listed, by path. All its scans see the same versions.
#[derive(Default)]
struct QueryListings(Mutex<HashMap<u64, Arc<Mutex<Option<ListingOutcome>>>>>);

type ListingOutcome = Result<Vec<ListedObject>>;

impl ObjectPath {
    /// `None` for a local path.
    pub(super) fn parse(path: &str) -> Result<Option<ObjectPath>> {
        let Some(rest) = path.strip_prefix(SCHEME) else { return Ok(None) };
        let (bucket, pattern) = rest.split_once('/').unwrap_or((rest, ""));
        Ok(Some(ObjectPath::new(connect(bucket)?, bucket, pattern)))
    }

    pub(crate) fn new(storage: Arc<dyn ObjectStorage>, bucket: &str, pattern: &str) -> ObjectPath {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let id = NEXT_ID.fetch_add(1, Relaxed);
        ObjectPath { id, bucket: bucket.into(), pattern: pattern.into(), storage, known: Mutex::default() }
    }

    fn url(&self, key: &str) -> String {
        format!("{SCHEME}{}/{key}", self.bucket)
    }

    /// The objects in the order of their names, as they were when the query first asked.
    pub(super) fn list(&self, context: &Context) -> Result<Vec<ListedObject>> {
        let listing = context.attached::<QueryListings>().0.lock().entry(self.id).or_default().clone();
        let list = || self.list_anew(context).map_err(|error| error.context(self.url(&self.pattern)));
        listing.lock().get_or_insert_with(list).clone()
    }

    fn list_anew(&self, context: &Context) -> Result<Vec<ListedObject>> {
        let (root, mut versions) = self.search(context)?;
        versions.sort_by(|a, b| Path::new(&a.key).cmp(Path::new(&b.key)));
        let mut known = self.known.lock();
        let listed = |version: ObjectVersion| {
            let tags = discovery::partition_tags(Path::new(&version.key), Path::new(root));
            let object = known.remove(&version.key).filter(|object| object.version == version);
            let new = || RemoteObject::new(self.url(&version.key), version, self.storage.clone());
            ListedObject { object: object.unwrap_or_else(new), tags }
        };
        let objects: Vec<ListedObject> = versions.into_iter().map(listed).collect();
        *known = objects.iter().map(|it| (it.object.version.key.clone(), it.object.clone())).collect();
        Ok(objects)
    }

    /// The objects, and the folder below which names give tags.
    fn search(&self, context: &Context) -> Result<(&str, Vec<ObjectVersion>)> {
        let pattern = self.pattern.trim_end_matches('/');
        let root = ancestors(pattern).find(|it| !is_glob(Path::new(it))).unwrap_or_default();
        let may_be_object = root == self.pattern && !root.is_empty();
        // Reading one object takes no right to list its bucket. Some stores answer for a folder with an empty object.
        let find = || self.storage.find(pattern, context);
        if may_be_object
            && Format::of_name(pattern).is_some()
            && let Some(object) = find()?.filter(|object| object.size > 0)
        {
            return Ok((pattern, vec![object]));
        }
        let all = without_folder_markers(self.storage.list(root, context)?);
        if all.is_empty() && may_be_object {
            let missing = || Error::new(ErrorKind::NotFound, "there is no such object or folder");
            return Ok((pattern, vec![find()?.ok_or_else(missing)?]));
        }
        // As on a disk, a name that exists is no glob.
        let is_literal = root == pattern || all.iter().any(|object| ancestors(&object.key).any(|it| it == pattern));
        let glob = (!is_literal).then(|| Pattern::new(pattern)).transpose().map_err(|error| invalid!("{error}"))?;
        let is_match = |path: &str, is_folder: bool| match &glob {
            Some(glob) => {
                let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
                let may_match = (is_folder || !pattern.ends_with("**")) && path.len() > root.len();
                may_match && glob.matches_with(path, options) && !is_hidden(Path::new(path))
            }
            None => path == pattern,
        };
        let found = self.select(all, is_match, context)?;
        Ok((if is_literal { pattern } else { root }, found))
    }

    /// The objects that match, and the data files in the folders that do.
    fn select(
        &self,
        all: Vec<ObjectVersion>,
        is_match: impl Fn(&str, bool) -> bool,
        context: &Context,
    ) -> Result<Vec<ObjectVersion>> {
        let (mut found, mut skipped) = (Vec::new(), BTreeMap::<String, Vec<PathBuf>>::new());
        for object in all {
            context.check()?;
            let key = &*object.key;
            let visible = ancestors(key).take_while(|path| !is_hidden(Path::new(path)));
            let is_in_folder = visible.zip(ancestors(key).skip(1)).any(|(_, folder)| is_match(folder, true));
            if is_match(key, false) || is_in_folder && Format::of_name(key).is_some() {
                found.push(object);
            } else if is_in_folder {
                let folder = ancestors(key).nth(1).unwrap_or_default();
                skipped.entry(folder.into()).or_default().push(self.url(key).into());
            }
        }
        skipped.values().for_each(|paths| discovery::warn_of_skipped(paths, context));
        if found.is_empty() { Err(discovery::no_data_files()) } else { Ok(found) }
    }
}

/// A key, and then each folder that leads to it, up to the top one.
fn ancestors(key: &str) -> impl Iterator<Item = &str> {
    let parents = key.rmatch_indices('/').map(|(end, _)| &key[..end]);
    std::iter::once(key).chain(parents).chain([""])
}

/// Leaves out the empty objects that consoles and Hadoop make to stand for folders.
fn without_folder_markers(mut objects: Vec<ObjectVersion>) -> Vec<ObjectVersion> {
    let folders: HashSet<&str> = objects.iter().flat_map(|object| ancestors(&object.key).skip(1)).collect();
    let folders: HashSet<String> = folders.into_iter().map(Into::into).collect();
    objects.retain(|it| it.size > 0 || Format::of_name(&it.key).is_some() && !folders.contains(&it.key));
    objects
}
