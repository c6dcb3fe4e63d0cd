//! Series keys. A tag set is spelt `measurement,tag=value,...` with its tags in order of name and a backslash before
//! each backslash, comma, space or `=` in a name or value, so that equal tag sets are equal text.

use std::borrow::Cow;

use hashbrown::HashMap;

use crate::diagnostic::{Error, ErrorKind, Result, bail};
use crate::frame::{FIELD, Interner, MEASUREMENT, START, STOP, TIME, Type, VALUE};

/// What tells a series from all others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Key<'a> {
    pub tag_set: &'a str,
    pub field: &'a str,
    pub ty: Type,
}

/// Takes the next name or value off a tag set.
fn next_part<'a>(rest: &mut &'a str) -> Cow<'a, str> {
    let text = *rest;
    let end = text.bytes().position(|byte| matches!(byte, b',' | b'=' | b'\\')).unwrap_or(text.len());
    if text.as_bytes().get(end) != Some(&b'\\') {
        *rest = text.get(end + 1..).unwrap_or_default();
        return Cow::Borrowed(&text[..end]);
    }
    let (mut part, mut letters) = (String::new(), text.chars());
    while let Some(letter) = letters.next().filter(|letter| !matches!(letter, ',' | '=')) {
        part.extend(if letter == '\\' { letters.next() } else { Some(letter) });
    }
    *rest = letters.as_str();
    Cow::Owned(part)
}

impl<'a> Key<'a> {
    pub(crate) fn measurement(self) -> Cow<'a, str> {
        next_part(&mut { self.tag_set })
    }

    /// A key with the same measurement, field and type.
    pub(crate) fn without_tags(self) -> Key<'a> {
        let mut tags = self.tag_set;
        next_part(&mut tags);
        let separator = usize::from(!tags.is_empty());
        Key { tag_set: &self.tag_set[..self.tag_set.len() - tags.len() - separator], ..self }
    }

    /// Each tag's name and value, in order of name.
    pub(crate) fn tags(self) -> impl Iterator<Item = (Cow<'a, str>, Cow<'a, str>)> {
        let mut rest = self.tag_set;
        next_part(&mut rest);
        std::iter::from_fn(move || (!rest.is_empty()).then(|| (next_part(&mut rest), next_part(&mut rest))))
    }

    /// The name and value of each column of the group key.
    pub(crate) fn columns(self) -> impl Iterator<Item = (Cow<'a, str>, Cow<'a, str>)> {
        [(FIELD.into(), self.field.into()), (MEASUREMENT.into(), self.measurement())].into_iter().chain(self.tags())
    }

    /// The value of one column of the group key.
    pub(crate) fn column(self, name: &str) -> Option<Cow<'a, str>> {
        match name {
            FIELD => Some(self.field.into()),
            MEASUREMENT => Some(self.measurement()),
            _ => self.tags().find(|tag| tag.0 == name).map(|tag| tag.1),
        }
    }

    /// The error for writing this series where its field already has the type `known`.
    pub(crate) fn conflict(self, known: Type) -> Error {
        let (field, measurement, ty) = (self.field, self.measurement(), self.ty);
        let what = format!("field \"{field}\" of measurement \"{measurement}\"");
        Error::new(ErrorKind::Conflict, format!("field type conflict: {what} is {known}, but a point gives it {ty}"))
    }
}

impl std::fmt::Display for Key<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.tag_set, self.field)
    }
}

/// Whether a tag of this name would clash with a column that reading adds.
pub(crate) fn is_reserved(tag: &str) -> bool {
    tag.starts_with('_') && [FIELD, MEASUREMENT, TIME, VALUE, START, STOP].contains(&tag)
}

/// The name under which an agent's tag is stored: its own, with an underscore added if that is reserved.
pub(crate) fn unreserved(tag: &str) -> &str {
    match tag {
        FIELD => "_field_",
        MEASUREMENT => "_measurement_",
        TIME => "_time_",
        VALUE => "_value_",
        START => "_start_",
        STOP => "_stop_",
        _ => tag,
    }
}

/// Spells a tag set into `out`. Tags with an empty value are left out.
pub(crate) fn spell(
    measurement: &str,
    tags: &mut [(impl AsRef<str>, impl AsRef<str>)],
    out: &mut String,
) -> Result<()> {
    let mut push = |separator: &str, mut part: &str| {
        out.push_str(separator);
        while let Some(at) = part.bytes().position(|byte| matches!(byte, b'\\' | b',' | b' ' | b'=')) {
            out.extend([&part[..at], "\\", &part[at..=at]]);
            part = &part[at + 1..];
        }
        out.push_str(part);
    };
    tags.sort_by(|a, b| a.0.as_ref().cmp(b.0.as_ref()));
    push("", measurement);
    let mut previous = "";
    for (name, value) in tags.iter().map(|tag| (tag.0.as_ref(), tag.1.as_ref())).filter(|tag| !tag.1.is_empty()) {
        match name {
            "" => bail!("a tag has no name"),
            _ if name == previous => bail!("the tag \"{name}\" is given twice"),
            _ if is_reserved(name) => bail!("a tag cannot be named \"{name}\""),
            _ => previous = name,
        }
        push(",", name);
        push("=", value);
    }
    Ok(())
}

/// Numbers series in order of first appearance. Keys that differ only in type are different series.
#[derive(Clone, Default)]
pub(crate) struct Keys {
    pub(crate) tag_sets: Interner,
    pub(crate) fields: Interner,
    series: Vec<(u32, u32, Type)>,
    /// Each tag set's first series. Its others mostly come straight after.
    firsts: Vec<Option<u32>>,
    /// Series by key. It catches up only when a search needs it, which in most batches is never.
    numbers: HashMap<(u32, u32, Type), u32>,
    /// The series that was numbered last. Writers mostly stay with it, or go on to the next.
    latest: u32,
}

impl Keys {
    pub(crate) fn with_capacity(series: usize) -> Keys {
        Keys { tag_sets: Interner::with_capacity(series), series: Vec::with_capacity(series), ..Keys::default() }
    }

    pub(crate) fn len(&self) -> usize {
        self.series.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.series.is_empty()
    }

    /// About how much memory the keys take, also while they are being written.
    pub(crate) fn bytes(&self) -> usize {
        const SERIES_BYTES: usize = 64;
        self.tag_sets.bytes() + self.fields.bytes() + self.len() * SERIES_BYTES
    }

    #[inline]
    pub(crate) fn get(&self, series: u32) -> Key<'_> {
        let (tag_set, field, ty) = self.series[series as usize];
        Key { tag_set: self.tag_sets.get(tag_set), field: self.fields.get(field), ty }
    }

    #[inline]
    pub(crate) fn ty(&self, series: u32) -> Type {
        self.series[series as usize].2
    }

    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = Key<'_>> {
        (0..self.len() as u32).map(|series| self.get(series))
    }

    /// A series' number, which it is given if it has none.
    pub(crate) fn intern(&mut self, key: Key) -> u32 {
        let (tag_set, field) = (self.tag_sets.intern(key.tag_set), self.fields.intern(key.field));
        self.number(tag_set, field, key.ty)
    }

    #[inline(always)]
    pub(crate) fn number(&mut self, tag_set: u32, field: u32, ty: Type) -> u32 {
        self.find(tag_set, field, ty).unwrap_or_else(|| self.add(tag_set, field, ty))
    }

    #[inline(always)]
    fn find(&mut self, tag_set: u32, field: u32, ty: Type) -> Option<u32> {
        let has_key = |series: u32| self.series.get(series as usize) == Some(&(tag_set, field, ty));
        if !has_key(self.latest) {
            self.latest = if has_key(self.latest + 1) { self.latest + 1 } else { self.search(tag_set, field, ty)? };
        }
        Some(self.latest)
    }

    #[inline(never)]
    fn search(&mut self, tag_set: u32, field: u32, ty: Type) -> Option<u32> {
        const MOST_COMPARED: usize = 16;
        let (key, first) = ((tag_set, field, ty), (*self.firsts.get(tag_set as usize)?)?);
        let later = &self.series[first as usize..];
        let near = later.iter().take(MOST_COMPARED).position(|known| *known == key);
        if near.is_some() || later.len() <= MOST_COMPARED {
            return near.map(|at| first + at as u32);
        }
        let covered = self.numbers.len();
        self.numbers.extend(self.series[covered..].iter().copied().zip(covered as u32..));
        self.numbers.get(&key).copied()
    }

    fn add(&mut self, tag_set: u32, field: u32, ty: Type) -> u32 {
        self.latest = self.len() as u32;
        self.firsts.resize(self.tag_sets.len(), None);
        self.firsts[tag_set as usize].get_or_insert(self.latest);
        self.series.push((tag_set, field, ty));
        self.latest
    }

    /// Interns all of `other`'s series, and returns their numbers here.
    pub(crate) fn absorb(&mut self, other: &Keys) -> Vec<u32> {
        let mut next = 0;
        let tag_set = |code| {
            next = self.tag_sets.intern_at(next, other.tag_sets.get(code)) + 1;
            next - 1
        };
        let tag_sets: Vec<u32> = (0..other.tag_sets.len() as u32).map(tag_set).collect();
        let fields: Vec<u32> =
            (0..other.fields.len() as u32).map(|code| self.fields.intern(other.fields.get(code))).collect();
        let number = |&(tag_set, field, ty): &(u32, u32, Type)| {
            self.number(tag_sets[tag_set as usize], fields[field as usize], ty)
        };
        other.series.iter().map(number).collect()
    }
}
