//! Picks the points that a query wants out of rows, and numbers their sets of tags.

use std::hash::BuildHasher;
use std::ops::Range;

use arrow::buffer::{BooleanBuffer, ScalarBuffer};
use hashbrown::HashTable;

use super::held::{FilePosition, HeldPoints};
use super::roles::{Field, Roles};
use crate::codec::scan::same;
use crate::context::Context;
use crate::diagnostic::{Result, invalid};
use crate::frame::{Array, Cell, Column, FIELD, Frame, NO_ROW, Name, Spill, TIME, Type};
use crate::time::Interval;

/// One bit for each table, set if its key is wanted.
pub(crate) type Select<'a> = &'a (dyn Fn(&Frame) -> Result<BooleanBuffer> + Sync);

/// The points to keep.
#[derive(Clone, Copy)]
pub(crate) struct PointFilter<'a> {
    pub range: Interval,
    pub select: Option<Select<'a>>,
    /// Key columns that can have only a few values, with those values.
    pub lookups: &'a [(Name, Vec<Name>)],
    /// Whether each value is to be replaced by the place of its row in its file.
    pub places: bool,
}

/// Which points to gather, and what becomes of them.
#[derive(Clone, Copy)]
pub(crate) struct PointRequest<'a> {
    pub filter: PointFilter<'a>,
    /// Gives each table's key the number of its series. A null or empty tag is absent.
    pub number: &'a (dyn Fn(&Frame) -> Vec<u32> + Sync),
    /// Holds the points.
    pub spill: &'a Spill,
    pub context: &'a Context,
}

impl PointFilter<'_> {
    pub(crate) const ALL: PointFilter<'static> =
        PointFilter { range: Interval::ALL, select: None, lookups: &[], places: false };

    /// Which keys may be wanted. A predicate may fail for a series that turns out to have no points, so its errors
    /// are left for later.
    pub(super) fn accepts(&self, keys: &Frame) -> BooleanBuffer {
        self.select.and_then(|select| select(keys).ok()).unwrap_or_else(|| BooleanBuffer::new_set(keys.tables()))
    }

    pub(super) fn may_want(&self, field: &Field) -> bool {
        let fields = self.lookups.iter().find(|(name, _)| &**name == FIELD).map(|(_, values)| values);
        fields.zip(field.name.as_ref()).is_none_or(|(wanted, name)| wanted.contains(name))
    }
}

/// Numbers sets of tags by their bytes.
#[derive(Default)]
pub(crate) struct WrittenTagSets {
    pub count: u32,
    bytes: Vec<u8>,
    /// Where each set is in `bytes`, and the set that came after it last time.
    sets: Vec<(Range<usize>, u32)>,
    numbers: HashTable<u32>,
    hasher: foldhash::fast::RandomState,
}

impl WrittenTagSets {
    /// Whether later rows can be matched with these sets, and remembering them takes no more than a batch.
    fn are_worth_keeping(&self, fields: usize, context: &Context) -> bool {
        let each = size_of::<(Range<usize>, u32)>() + size_of::<u64>() * (1 + fields);
        !self.sets.is_empty() && self.bytes.len() + each * self.sets.len() <= context.batch_bytes()
    }

    /// Files mostly repeat their series in one order, so the one that followed `previous` before is tried first.
    #[inline(always)]
    pub(crate) fn number(&mut self, key: &[u8], previous: u32) -> u32 {
        let guess = self.sets.get(previous as usize).map(|set| set.1);
        guess
            .filter(|&set| same(&self.bytes[self.sets[set as usize].0.clone()], key))
            .unwrap_or_else(|| self.look_up(key, previous))
    }

    fn look_up(&mut self, key: &[u8], previous: u32) -> u32 {
        let WrittenTagSets { count, bytes, sets, numbers, hasher } = self;
        let known = |set: &u32| &bytes[sets[*set as usize].0.clone()];
        let entry = numbers.entry(hasher.hash_one(key), |set| same(known(set), key), |set| hasher.hash_one(known(set)));
        let number = *entry.or_insert(*count).get();
        if number == *count {
            sets.push((bytes.len()..bytes.len() + key.len(), number));
            bytes.extend_from_slice(key);
            *count += 1;
        }
        sets.get_mut(previous as usize).into_iter().for_each(|set| set.1 = number);
        number
    }
}

/// Some rows of a file.
pub(crate) trait FileRows {
    fn len(&self) -> usize;

    /// The values of a column in the ascending `rows`.
    fn values(&self, column: usize, rows: &[u32]) -> Result<Array>;

    fn texts(&self, column: usize, rows: &[u32]) -> Result<Array>;

    /// Whether a cell without a value says that a reading was tried, so that its row is no event to count.
    fn is_failed_reading(&self, _column: usize, _row: usize) -> bool {
        false
    }

    /// The number of each row's set of tags, and a row for each number that is new. Equal sets may get two numbers.
    fn identify(&self, tags: &[usize], sets: &mut WrittenTagSets) -> (Vec<u32>, Vec<u32>);

    /// The file and the line or row.
    fn place(&self, row: usize) -> String;
}

/// What was found in some of the rows of tables.
#[derive(Default)]
pub(crate) struct Gathered {
    pub points: Vec<HeldPoints>,
    /// Counts of the rows that have tags but no value, and the place of the first such row.
    bare: Vec<HeldPoints>,
    first_bare: Option<(FilePosition, String)>,
    may_have_count: bool,
}

impl Gathered {
    /// What all threads found in all files, with the points in the order of the files. Rows that have no value are
    /// counted, or warned of if the counts could mix with the files' own values.
    pub(crate) fn merge(parts: Vec<Gathered>, has_other_points: bool, context: &Context) -> Gathered {
        let counts_bare = !has_other_points && parts.iter().all(|part| !part.may_have_count);
        if !counts_bare && let Some((_, place)) = parts.iter().filter_map(|part| part.first_bare.as_ref()).min() {
            let warning = invalid!("{place}: this row has no value, so it and any others like it are left out");
            context.warn(warning.help("file.from reads all rows as they are"));
        }
        let mut all = Gathered::default();
        for part in parts {
            all.points.extend(part.points);
            all.points.extend(part.bare.into_iter().filter(|_| counts_bare));
        }
        all.points.sort_by_key(|points| points.position);
        all
    }
}

/// Gathers the points of the rows that one thread reads of one file.
pub(crate) struct Gatherer<'a> {
    roles: &'a Roles,
    request: PointRequest<'a>,
    sets: WrittenTagSets,
    fields: Vec<WantedField<'a>>,
    /// The sets of tags that are wanted for any field.
    any_wanted: Wanted,
    /// For each set of tags, whether it has any.
    is_tagged: Vec<bool>,
    pub gathered: Gathered,
}

struct WantedField<'a> {
    field: &'a Field,
    wanted: Wanted,
    /// The field's series in each set of tags. It is [`NO_ROW`], or missing, until that has a point.
    series: Vec<u32>,
}

/// The keys, without a field's name, of the rows that were last asked for. Each field mostly asks for the same.
#[derive(Default)]
struct RecentKeys(Option<(Vec<u32>, Frame)>);

impl RecentKeys {
    /// One table for each of `firsts`. An empty tag is null.
    fn get(&mut self, roles: &Roles, rows: &dyn FileRows, firsts: Vec<u32>) -> Result<Frame> {
        if let Some((_, keys)) = self.0.as_ref().filter(|(known, _)| *known == firsts) {
            return Ok(keys.clone());
        }
        let len = firsts.len();
        let tags = roles.tags.iter().map(|&at| {
            let texts = rows.texts(at, &firsts)?;
            let filled = BooleanBuffer::collect_bool(len, |set| texts.cell(set) != Cell::Str(""));
            Ok(Column::key(roles.names[at].clone(), texts.with_nulls(Some(&filled.into()))))
        });
        let constants = roles.constants.iter().map(|(name, value)| Ok(constant_key(name, value, len)));
        let keys = Frame::single_rows(tags.chain(constants).collect::<Result<_>>()?, len);
        self.0 = Some((firsts, keys.clone()));
        Ok(keys)
    }
}

fn constant_key(name: &str, value: &str, len: usize) -> Column {
    Column::key(name, Array::constant(Type::Str, Cell::Str(value), len))
}

impl WantedField<'_> {
    fn named(&self, keys: Frame) -> Frame {
        let len = keys.tables();
        self.field.name.iter().fold(keys, |keys, name| keys.with_column(constant_key(FIELD, name, len)))
    }

    /// The series of each picked row. `keys_of` gives the keys of those rows that are the first of theirs.
    fn series_of(
        &mut self,
        picked: &Picked,
        request: PointRequest,
        keys_of: impl FnOnce(Vec<u32>) -> Result<Frame>,
    ) -> Result<Vec<u32>> {
        self.series.resize(self.wanted.sets.len(), NO_ROW);
        let look_up = |known: &[u32]| picked.sets.iter().map(|&set| known[set as usize]).collect::<Vec<u32>>();
        let series = look_up(&self.series);
        if !series.contains(&NO_ROW) {
            return Ok(series);
        }
        let (mut sets, mut firsts) = (Vec::new(), Vec::new());
        for (&set, &row) in picked.sets.iter().zip(&picked.rows) {
            if self.series[set as usize] == NO_ROW {
                // Any number marks it as met, until it gets its own.
                self.series[set as usize] = 0;
                sets.push(set);
                firsts.push(row);
            }
        }
        for (set, series) in sets.into_iter().zip((request.number)(&self.named(keys_of(firsts)?))) {
            self.series[set as usize] = series;
        }
        Ok(look_up(&self.series))
    }
}

#[derive(Default)]
struct Wanted {
    sets: Vec<bool>,
    count: usize,
}

impl Wanted {
    fn extend(&mut self, bits: &BooleanBuffer) {
        self.sets.extend(bits);
        self.count += bits.count_set_bits();
    }
}

/// Rows, with their sets of tags and their times.
#[derive(Clone)]
struct Picked {
    rows: ScalarBuffer<u32>,
    sets: ScalarBuffer<u32>,
    times: ScalarBuffer<i64>,
}

impl Picked {
    fn retain(&self, keep: impl Fn(usize) -> bool) -> Picked {
        let kept: Vec<usize> = (0..self.rows.len()).filter(|&at| keep(at)).collect();
        let (rows, sets) =
            (kept.iter().map(|&at| self.rows[at]).collect(), kept.iter().map(|&at| self.sets[at]).collect());
        Picked { rows, sets, times: kept.iter().map(|&at| self.times[at]).collect() }
    }
}

impl<'a> Gatherer<'a> {
    pub(crate) fn new(roles: &'a Roles, request: PointRequest<'a>) -> Gatherer<'a> {
        let fields = roles.fields.iter().chain(roles.may_have_bare_rows().then_some(&roles.fallback));
        let unseen = |field| WantedField { field, wanted: Wanted::default(), series: Vec::new() };
        let fields = fields.filter(|field| request.filter.may_want(field)).map(unseen).collect();
        let (sets, any_wanted, is_tagged) = Default::default();
        let gathered = Gathered { may_have_count: roles.may_have_count(), ..Gathered::default() };
        Gatherer { roles, request, sets, fields, any_wanted, is_tagged, gathered }
    }

    /// Gathers the points of rows that start at `position`.
    pub(crate) fn add(&mut self, rows: &dyn FileRows, position: FilePosition) -> Result<()> {
        if rows.len() == 0 || self.fields.is_empty() {
            return Ok(());
        }
        let ((sets, firsts), mut keys) = (rows.identify(&self.roles.tags, &mut self.sets), RecentKeys::default());
        if !firsts.is_empty() {
            self.admit(keys.get(self.roles, rows, firsts)?);
        }
        let picked = self.pick(rows, sets)?;
        // The rows that each field so far has given a point for.
        let mut filled: Vec<ScalarBuffer<u32>> = Vec::new();
        for at in 0..self.fields.len() {
            let Some((picked, values)) = self.points_of(&self.fields[at], rows, &picked, &filled)? else { continue };
            let (own, PointRequest { spill, context, .. }) = (&mut self.fields[at], self.request);
            let series = own.series_of(&picked, self.request, |firsts| keys.get(self.roles, rows, firsts))?;
            let points = (&series[..], &picked.times[..], &values);
            let held = HeldPoints::hold((position, own.field.name.as_ref()), points, spill, context)?;
            if own.field.column.is_none() && self.roles.may_have_bare_rows() {
                if self.gathered.first_bare.as_ref().is_none_or(|first| position < first.0) {
                    self.gathered.first_bare = Some((position, rows.place(picked.rows[0] as usize)));
                }
                self.gathered.bare.extend(held);
            } else {
                self.gathered.points.extend(held);
            }
            filled.push(picked.rows);
        }
        if !self.sets.are_worth_keeping(self.fields.len(), self.request.context) {
            let gathered = std::mem::take(&mut self.gathered);
            *self = Gatherer { gathered, ..Gatherer::new(self.roles, self.request) };
        }
        Ok(())
    }

    /// Those of the `picked` rows that give a field a point, and their values, unless there are none.
    fn points_of(
        &self,
        WantedField { field, wanted, .. }: &WantedField,
        rows: &dyn FileRows,
        picked: &Picked,
        filled: &[ScalarBuffer<u32>],
    ) -> Result<Option<(Picked, Array)>> {
        let is_fallback = field.column.is_none() && self.roles.may_have_bare_rows();
        if wanted.count == 0 || is_fallback && filled.iter().any(|rows| rows.len() == picked.rows.len()) {
            return Ok(None);
        }
        let mut picked = picked.clone();
        if wanted.count < self.any_wanted.count {
            picked = picked.retain(|at| wanted.sets[picked.sets[at] as usize]);
        }
        if is_fallback {
            picked = self.bare_rows(rows, &picked, filled)?;
        }
        let mut values = match field.column {
            Some(column) => rows.values(column, &picked.rows)?,
            None => Array::constant(Type::Int, Cell::Int(1), picked.rows.len()),
        };
        if let Some(nulls) = values.nulls().filter(|_| !self.roles.keeps_nulls()) {
            picked = picked.retain(|at| nulls.is_valid(at));
            values = values.take(&nulls.inner().set_indices_u32().collect::<Vec<_>>());
        }
        if self.request.filter.places {
            let places: Vec<String> = picked.rows.iter().map(|&row| rows.place(row as usize)).collect();
            values = Array::from_strs(places.iter().map(String::as_str));
        }
        Ok((!values.is_empty()).then_some((picked, values)))
    }

    /// The picked rows that have a tag, but no value in any field, wanted or not.
    fn bare_rows(&self, rows: &dyn FileRows, picked: &Picked, filled: &[ScalarBuffer<u32>]) -> Result<Picked> {
        let mut is_filled = vec![false; rows.len()];
        filled.iter().flatten().for_each(|&row| is_filled[row as usize] = true);
        let mut bare =
            picked.retain(|at| !is_filled[picked.rows[at] as usize] && self.is_tagged[picked.sets[at] as usize]);
        for column in self.roles.fields.iter().filter_map(|field| field.column) {
            let values = rows.values(column, &bare.rows)?;
            bare = bare.retain(|at| !values.is_valid(at) && !rows.is_failed_reading(column, bare.rows[at] as usize));
        }
        Ok(bare)
    }

    /// Records new sets of tags, and asks which of their series are wanted.
    fn admit(&mut self, keys: Frame) {
        let tags = &keys.columns()[..self.roles.tags.len()];
        self.is_tagged.extend((0..keys.tables()).map(|set| tags.iter().any(|tag| tag.array.is_valid(set))));
        let mut any = BooleanBuffer::new_unset(keys.tables());
        for own in &mut self.fields {
            let accepted = self.request.filter.accepts(&own.named(keys.clone()));
            any = &any | &accepted;
            own.wanted.extend(&accepted);
        }
        self.any_wanted.extend(&any);
    }

    /// The rows in the range that belong to any wanted series.
    fn pick(&self, all: &dyn FileRows, mut sets: Vec<u32>) -> Result<Picked> {
        let mut rows: Vec<u32> = (0..all.len() as u32).collect();
        if self.any_wanted.count < self.any_wanted.sets.len() {
            rows.retain(|&row| self.any_wanted.sets[sets[row as usize] as usize]);
            sets = rows.iter().map(|&row| sets[row as usize]).collect();
        }
        let column = match self.roles.time {
            Some(column) => all.values(column, &rows)?,
            None => Array::constant(Type::Time, Cell::Null, rows.len()),
        };
        let name = self.roles.time.map_or(TIME, |column| &self.roles.names[column]);
        let time = |(cell, &row): (Cell, &u32)| {
            let missing = || invalid!("{}, column \"{name}\": the row has no time", all.place(row as usize));
            cell.as_time().ok_or_else(missing)
        };
        let times = match column.times().filter(|_| column.nulls().is_none()) {
            Some(times) => times.clone(),
            None => column.cells().zip(&rows).map(time).collect::<Result<_>>()?,
        };
        let (picked, range) = (Picked { rows: rows.into(), sets: sets.into(), times }, self.request.filter.range);
        let is_inside = picked.times.iter().fold(true, |all, &time| all & range.contains(time));
        Ok(if is_inside { picked } else { picked.retain(|at| range.contains(picked.times[at])) })
    }
}
