//! A bucket's series keys. They are numbered in order of arrival and stored in pages, which only ever grow.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::LargeStringArray;
use arrow::buffer::BooleanBuffer;
use hashbrown::HashMap;
use prost::Message;
use roaring::RoaringBitmap;

use super::database::{Address, Kind};
use super::encoding::{StoredList, bitmap, compress, damaged, decompress, numbered_type, type_number};
use super::{Bucket, Snapshot, Transaction};
use crate::codec::line_protocol::{Key, KeyGroup, Keys, key_groups};
use crate::diagnostic::{Result, invalid};
use crate::frame::{Frame, Interner, Name, Type};
use crate::source::Request;

const PAGE_SERIES: u32 = 1024;

#[derive(Clone, PartialEq, Message)]
struct StoredPage {
    /// A tag set and then a field, for each series.
    #[prost(message, required, tag = 1)]
    names: StoredList,
    #[prost(bytes, tag = 2)]
    types: Vec<u8>,
}

struct Page {
    names: LargeStringArray,
    types: Vec<Type>,
}

/// The pages that hold some series' keys.
pub(super) struct Pages(HashMap<u32, Arc<Page>>);

impl Pages {
    pub fn key(&self, series: u32) -> Key<'_> {
        let (page, at) = (&self.0[&(series / PAGE_SERIES)], (series % PAGE_SERIES) as usize);
        Key { tag_set: page.names.value(2 * at), field: page.names.value(2 * at + 1), ty: page.types[at] }
    }
}

type Accept<'a> = dyn Fn(&Frame) -> Result<BooleanBuffer> + 'a;

/// Chooses series by their keys.
pub struct Matcher<'a> {
    /// Columns that every accepted series has one of a few values in. They only speed the search up.
    pub lookups: Vec<(Name, Vec<Name>)>,
    /// One bit for each table of a frame of keys.
    pub accept: Box<Accept<'a>>,
}

impl<'a> Matcher<'a> {
    pub fn all() -> Matcher<'a> {
        Matcher { lookups: Vec::new(), accept: Box::new(|keys| Ok(BooleanBuffer::new_set(keys.tables()))) }
    }

    /// The series in which each column equals a value, or differs from it. A missing tag counts as empty.
    pub fn tags<S: AsRef<str>>(tests: &'a [(S, bool, S)]) -> Matcher<'a> {
        let equalities = tests.iter().filter(|(_, equal, _)| *equal);
        let lookups = equalities.map(|(name, _, value)| (name.as_ref().into(), vec![value.as_ref().into()])).collect();
        let accept = move |keys: &Frame| {
            let passes = |table, (name, equal, value): &(S, bool, S)| {
                let found = keys.key(name.as_ref()).and_then(|column| column.array.cell(table).as_str());
                (found.unwrap_or_default() == value.as_ref()) == *equal
            };
            Ok(BooleanBuffer::collect_bool(keys.tables(), |table| tests.iter().all(|test| passes(table, test))))
        };
        Matcher { lookups, accept: Box::new(accept) }
    }

    pub fn of_request(request: &'a Request) -> Matcher<'a> {
        Matcher { lookups: request.lookups(), accept: Box::new(|keys| request.select(keys)) }
    }
}

/// The members of a group whose positions `keep` accepts, if any.
pub(super) fn narrow(group: KeyGroup, keep: impl Fn(usize) -> bool) -> Option<KeyGroup> {
    let series: Vec<u32> = (0..group.series.len()).filter(|&at| keep(at)).map(|at| group.series[at]).collect();
    (!series.is_empty()).then(|| KeyGroup { keys: group.keys.filter_tables(keep), ty: group.ty, series })
}

impl Snapshot {
    pub(super) fn pages(&self, bucket: &Bucket, series: impl IntoIterator<Item = u32>) -> Result<Pages> {
        let mut pages = HashMap::new();
        for number in series.into_iter().map(|series| series / PAGE_SERIES) {
            let hashbrown::hash_map::Entry::Vacant(entry) = pages.entry(number) else { continue };
            let address = Address(bucket.id, Kind::Keys, number.into());
            let length = bucket.series.saturating_sub(number * PAGE_SERIES).min(PAGE_SERIES);
            entry.insert(self.cache().get((address, length.into()), || {
                let StoredPage { names, types } = decompress(&self.item(address)?)?;
                if types.len() < length as usize {
                    return Err(damaged("a page of series keys is too short"));
                }
                let (names, types) = (names.into_strings()?, types.into_iter().map(numbered_type));
                let bytes = arrow::array::Array::get_array_memory_size(&names);
                Ok((Page { names, types: types.collect::<Result<_>>()? }, bytes))
            })?);
        }
        Ok(Pages(pages))
    }

    /// The keys of numbered series, as columns.
    pub fn keys(&self, bucket: &Bucket, series: &RoaringBitmap) -> Result<Vec<KeyGroup>> {
        let pages = self.pages(bucket, series.range(..bucket.series))?;
        Ok(key_groups(series.range(..bucket.series).map(|series| (series, pages.key(series)))))
    }

    /// The series that match, whether or not they still have points.
    pub fn find(&self, bucket: &Bucket, matcher: &Matcher) -> Result<Vec<KeyGroup>> {
        let mut found = Vec::new();
        for group in self.keys(bucket, &(self.candidates(bucket, &matcher.lookups)? - bitmap(&bucket.retired)?))? {
            let accepted = (matcher.accept)(&group.keys)?;
            found.extend(narrow(group, |at| accepted.value(at)));
        }
        Ok(found)
    }

    /// Refuses a tag that no series has. Tested with `!=`, a misspelt one would match them all.
    pub fn require_tags<'a>(&self, bucket: &Bucket, tags: impl IntoIterator<Item = &'a str>) -> Result<()> {
        let mut tags = tags.into_iter().peekable();
        let all = if tags.peek().is_some() { self.find(bucket, &Matcher::all())? } else { Vec::new() };
        let known: BTreeSet<&str> = all.iter().flat_map(|group| group.keys.keys()).map(|key| &*key.name).collect();
        match tags.find(|tag| !known.is_empty() && !known.contains(tag)) {
            Some(tag) => Err(invalid!("no series of \"{}\" has the tag \"{tag}\"", bucket.name).suggest(tag, &known)),
            None => Ok(()),
        }
    }
}

/// By the id of their bucket.
pub(super) type Registries = HashMap<i64, Registry>;

/// All of a bucket's keys in memory, which only writing needs.
#[derive(Default)]
pub(super) struct Registry {
    pub keys: Keys,
    /// Each series' family.
    pub family_of: Vec<u32>,
    pub families: Families,
    pub retired: RoaringBitmap,
    /// Whether it holds something that has not been committed.
    pub is_ahead: bool,
}

/// A family is the series of one field of one measurement. They have one type, and their values tend to be alike.
#[derive(Default)]
pub(super) struct Families {
    names: Interner,
    pub types: Vec<Type>,
    scratch: String,
}

impl Families {
    /// A new family takes the key's type.
    pub fn of(&mut self, key: Key) -> usize {
        self.scratch.clear();
        let measurement = key.measurement();
        self.scratch.extend([itoa::Buffer::new().format(measurement.len()), " ", &measurement, key.field]);
        let family = self.names.intern(&self.scratch) as usize;
        self.types.resize(self.names.len(), key.ty);
        family
    }
}

impl Transaction<'_> {
    /// Takes a bucket's registry out, up to date with what other processes have written.
    pub(super) fn take_registry(&mut self, bucket: &Bucket) -> Result<Registry> {
        let retired = bitmap(&bucket.retired)?;
        let known = self.registries.remove(&bucket.id).filter(|registry| registry.retired == retired);
        let mut registry = known.unwrap_or(Registry { retired, ..Registry::default() });
        for start in (registry.keys.len() as u32..bucket.series).step_by(PAGE_SERIES as usize) {
            let series = start..bucket.series.min(start.saturating_add(PAGE_SERIES));
            let pages = self.pages(bucket, series.clone())?;
            for (series, key) in series.map(|series| (series, pages.key(series))) {
                let family = registry.families.of(key);
                if !registry.retired.contains(series) {
                    registry.families.types[family] = key.ty;
                }
                registry.keys.intern(key);
                registry.family_of.push(family as u32);
            }
        }
        Ok(registry)
    }

    /// Stores the keys that the bucket does not have yet.
    pub(super) fn put_keys(&mut self, bucket: &mut Bucket, keys: &Keys) -> Result<()> {
        let count = keys.len() as u32;
        for number in bucket.series / PAGE_SERIES..count.div_ceil(PAGE_SERIES) {
            let keys = (number * PAGE_SERIES..count.min((number + 1) * PAGE_SERIES)).map(|series| keys.get(series));
            let names = StoredList::of(keys.clone().flat_map(|key| [key.tag_set, key.field]));
            let page = StoredPage { names, types: keys.map(|key| type_number(key.ty)).collect() };
            self.put_item(Address(bucket.id, Kind::Keys, number.into()), compress(&page)?)?;
        }
        bucket.series = count;
        Ok(())
    }
}
