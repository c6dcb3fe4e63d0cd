//! Finds a bucket's series by their keys: time and the postings narrow the search, and then the keys themselves are tested.

use std::collections::BTreeSet;

use arrow::buffer::BooleanBuffer;

use super::{Bucket, Snapshot};
use crate::diagnostic::Result;
use crate::frame::{Frame, Name};
use crate::points::KeyGroup;
use crate::provider::ScanRequest;
use crate::provider::storage::{lookups_of, passes_all, unknown_tag};
use crate::time::Interval;

type KeyTest<'a> = dyn Fn(&Frame) -> Result<BooleanBuffer> + 'a;

/// Chooses series by their keys.
pub(crate) struct Matcher<'a> {
    /// Columns that every accepted series has one of a few values in. They only speed the search up.
    pub lookups: Vec<(Name, Vec<Name>)>,
    /// One bit for each table of a frame of keys.
    pub accept: Box<KeyTest<'a>>,
}

impl<'a> Matcher<'a> {
    /// Every series.
    #[cfg(test)]
    pub(crate) fn all() -> Matcher<'a> {
        Matcher { lookups: Vec::new(), accept: Box::new(|keys| Ok(BooleanBuffer::new_set(keys.tables()))) }
    }

    /// The series in which each column equals a value, or differs from it. A missing tag counts as empty.
    pub(crate) fn tags<S: AsRef<str>>(tests: &'a [(S, bool, S)]) -> Matcher<'a> {
        let accept =
            |keys: &Frame| Ok(BooleanBuffer::collect_bool(keys.tables(), |table| passes_all(keys, table, tests)));
        Matcher { lookups: lookups_of(tests), accept: Box::new(accept) }
    }

    /// The series that a scan selects.
    pub(crate) fn of_request(request: &'a ScanRequest) -> Matcher<'a> {
        Matcher { lookups: request.lookups(), accept: Box::new(|keys| request.select(keys)) }
    }
}

impl Snapshot {
    /// The series that match, and may have points in `range`.
    pub(crate) fn find(&self, bucket: &Bucket, matcher: &Matcher, range: Interval) -> Result<Vec<KeyGroup>> {
        let candidates = self.candidates(bucket, self.series_in(bucket, range)?, &matcher.lookups)?;
        let mut found = Vec::new();
        for group in self.keys(bucket, &candidates)? {
            let accepted = (matcher.accept)(&group.keys)?;
            found.extend(group.narrow(|at| accepted.value(at)));
        }
        Ok(found)
    }

    /// Refuses a tag that no series has. Tested with `!=`, a misspelt one would match them all.
    pub(crate) fn require_tags<'a>(&self, bucket: &Bucket, tags: impl IntoIterator<Item = &'a str>) -> Result<()> {
        let (mut missing, mut known): (Vec<&str>, _) = (tags.into_iter().collect(), BTreeSet::new());
        for page in self.pages_of(bucket, &self.series_in(bucket, Interval::ALL)?) {
            if missing.is_empty() {
                break;
            }
            let page = page?;
            for (name, _) in page.keys(page.series.clone()).flat_map(|(_, key)| key.columns()) {
                if !known.contains(&*name) {
                    missing.retain(|tag| *tag != name);
                    known.insert(name.into_owned());
                }
            }
        }
        match missing.first().filter(|_| !known.is_empty()) {
            Some(tag) => Err(unknown_tag(&bucket.name, tag, &known)),
            None => Ok(()),
        }
    }
}
