//! Cuts the inputs of a step into the same partitions, by the key columns that the step leaves alone.

use std::sync::Arc;

use super::operator::Pairing;
use super::stream::{Cuts, Partition, Properties, Reader, Stream};
use crate::diagnostic::Result;
use crate::frame::{Array, Buckets, Chunks, Column, Frame, KeyEquality, Names, Ranks, offsets_of};
use crate::time::Interval;

/// Some streams, and which of their partitions make up each common one.
pub(crate) struct Aligned {
    pub inputs: Vec<Stream>,
    /// One table for each common partition.
    pub keys: Frame,
    pub partitions: Arc<[Partition]>,
    /// Whether no input lost a key column.
    pub keeps_keys: bool,
    /// Absent if the partitions of each input stay as they are, with the same ids.
    members: Option<Members>,
}

/// The partitions of all inputs, numbered end to end, and listed by the common partition that they are in.
struct Members {
    lists: Buckets,
    /// The number of each input's first partition.
    starts: Vec<usize>,
}

impl Members {
    /// Those of `members` that belong to one input.
    fn of_input<'a>(&self, members: &'a [u32], input: usize) -> &'a [u32] {
        let position = |start: usize| members.partition_point(|&member| (member as usize) < start);
        &members[position(self.starts[input])..position(self.starts[input + 1])]
    }
}

/// The `stable` key columns that all of `keys` have, each with one type, as the first of them has them.
fn common_columns<'a>(keys: &[&'a Frame], stable: &Names) -> Vec<&'a Column> {
    let is_common = |first: &&Column| {
        stable.contains(&first.name)
            && keys.iter().all(|it| it.key(&first.name).is_some_and(|key| key.ty() == first.ty()))
    };
    keys.iter().take(1).flat_map(|first| first.keys()).filter(is_common).collect()
}

/// The arrays that `keys` have for a common column.
fn parts_of<'a>(keys: &[&'a Frame], column: &Column) -> Vec<&'a Array> {
    keys.iter().filter_map(|frame| frame.key(&column.name)).map(|key| &key.array).collect()
}

/// Whether the inputs list the same keys in the same order, each once, as the fields of one set of series do.
fn are_in_step(inputs: &[Stream], keys: &[&Frame], common: &[&Column]) -> bool {
    let is_common = |key: &Column| common.iter().any(|it| it.name == key.name);
    let are_equal = |a: &Array, b: &Array| a.nulls().is_none() && (a.is(b) || a.cells().eq(b.cells()));
    keys.len() == inputs.len()
        && inputs.iter().all(|input| input.keys.len() == 1 && input.partitions.len() == inputs[0].partitions.len())
        && keys.iter().flat_map(|it| it.keys()).all(|key| is_common(key) || Array::are_constant([Some(&key.array)]))
        && common.iter().all(|first| parts_of(&keys[1..], first).iter().all(|other| are_equal(&first.array, other)))
}

/// The `common` columns for the partitions `firsts`, which are numbered end to end.
/// A column with one value shares its buffer with an input, since there may be millions of partitions.
fn keys_of(keys: &[&Frame], common: &[&Column], firsts: &[u32]) -> Frame {
    let column = |first: &&Column| {
        let parts = parts_of(keys, first);
        if firsts.len() <= first.array.len() && Array::are_constant(parts.iter().copied().map(Some)) {
            return first.with_array(first.array.slice(0..firsts.len()));
        }
        first.with_array(Array::concat(first.ty(), parts).take(firsts))
    };
    Frame::single_rows(common.iter().map(column).collect(), firsts.len())
}

/// The partitions of inputs that have the same ones, with the sizes of them all.
fn summed(inputs: &[Stream]) -> Arc<[Partition]> {
    let first = &inputs[0].partitions;
    let sum = |id: usize| Partition { bytes: inputs.iter().map(|input| input.partitions[id].bytes).sum(), ..first[id] };
    if inputs.len() == 1 { first.clone() } else { (0..first.len()).map(sum).collect() }
}

impl Aligned {
    /// Partitions `inputs` by the `stable` key columns that they all have.
    /// Unless they `may_repeat_keys`, no two partitions of one input have the same key.
    pub(crate) fn new(
        inputs: Vec<Stream>,
        stable: &Names,
        pairing: &Pairing,
        may_repeat_keys: bool,
    ) -> Result<Aligned> {
        /// What ranking and listing a partition takes.
        const WORKING_BYTES: usize = 24;
        let all_keys: Vec<&Frame> = inputs.iter().flat_map(|it| &it.keys).filter(|keys| keys.tables() > 0).collect();
        let common = common_columns(&all_keys, stable);
        let keeps_keys = all_keys.iter().all(|keys| keys.keys().count() == common.len());
        if !may_repeat_keys && are_in_step(&inputs, &all_keys, &common) {
            let keys = all_keys[0].with_columns(common.into_iter().cloned());
            return Ok(Aligned { partitions: summed(&inputs), inputs, keys, keeps_keys, members: None });
        }
        let count = inputs.iter().map(|input| input.partitions.len()).sum::<usize>();
        inputs[0].context.reserve(count * WORKING_BYTES)?;
        let narrowed = |keys: &&Frame| keys.with_columns(common.iter().filter_map(|it| keys.key(&it.name)).cloned());
        let is_known_distinct = inputs.len() == 1 && keeps_keys && !may_repeat_keys;
        let rank = || Ranks::of_keys(&all_keys.iter().map(narrowed).collect::<Vec<_>>(), pairing.key_equality);
        let ranks = (!is_known_distinct).then(rank).filter(|ranks| inputs.len() > 1 || !ranks.all_distinct());
        let Some(lists) = ranks.map(|ranks| ranks.buckets()) else {
            let keys = keys_of(&all_keys, &common, &inputs[0].ids());
            return Ok(Aligned { partitions: summed(&inputs), inputs, keys, keeps_keys, members: None });
        };
        let starts = offsets_of(inputs.iter().map(|input| input.partitions.len()));
        let mut members = Members { lists, starts };
        let has_all = |list: &&[u32]| pairing.required.iter().all(|&at| !members.of_input(list, at).is_empty());
        if !members.lists.iter().all(|list| has_all(&list)) {
            let complete = members.lists.iter().filter(has_all);
            let offsets = offsets_of(complete.clone().map(<[u32]>::len));
            members.lists = Buckets { members: complete.flatten().copied().collect(), offsets };
        }
        let member = |&number: &u32| {
            let input = members.starts.partition_point(|&start| start <= number as usize) - 1;
            inputs[input].partitions[number as usize - members.starts[input]]
        };
        let partition =
            |list: &[u32]| Partition { bytes: list.iter().map(|it| member(it).bytes).sum(), ..member(&list[0]) };
        let partitions = members.lists.iter().map(partition).collect();
        let keys = keys_of(&all_keys, &common, &members.lists.iter().map(|list| list[0]).collect::<Vec<_>>());
        Ok(Aligned { inputs, keys, partitions, keeps_keys, members: Some(members) })
    }

    /// Whether each common partition has at most one partition of each input.
    pub(crate) fn is_one_to_one(&self) -> bool {
        self.members.is_none() || self.inputs.len() > 1 && self.keeps_keys
    }

    /// The partitions of one input that lie in the common partitions `ids`.
    pub(crate) fn members(&self, input: usize, ids: &[u32]) -> Vec<u32> {
        let Some(members) = &self.members else { return ids.to_vec() };
        let own = ids.iter().flat_map(|&id| members.of_input(members.lists.get(id as usize), input));
        own.map(|member| member - members.starts[input] as u32).collect()
    }

    /// The whole tables that each input has in the common partitions `ids`.
    pub(crate) fn read(&self, ids: &[u32], range: Interval) -> Result<Vec<Vec<Frame>>> {
        if let ([only], None) = (&self.inputs[..], &self.members) {
            return Ok(vec![only.reader.read(ids, range)?]);
        }
        self.inputs.iter().enumerate().map(|(at, input)| input.read(self.members(at, ids), range)).collect()
    }

    /// The tables that each input has in one common partition, in chunks.
    pub(crate) fn chunks(&self, id: u32) -> Vec<Chunks> {
        self.inputs.iter().enumerate().map(|(at, input)| input.chunks(self.members(at, &[id]))).collect()
    }

    /// The cuts of the largest member of a common partition. All inputs must have cuts.
    pub(crate) fn cuts(&self, id: u32) -> Cuts {
        let members = |(at, input)| self.members(at, &[id]).into_iter().map(move |member| (input, member));
        let all = self.inputs.iter().enumerate().flat_map(members);
        let largest = all.max_by_key(|(input, member): &(&Stream, u32)| input.partitions[*member as usize].bytes);
        largest.map_or(Cuts::default(), |(input, member)| input.reader.cuts(member))
    }
}

/// A stream whose partitions are lists of tables from another.
struct Regrouped(Aligned);

impl Reader for Regrouped {
    fn read(&self, ids: &[u32], range: Interval) -> Result<Vec<Frame>> {
        Ok(self.0.read(ids, range)?.remove(0))
    }

    fn chunks(&self, id: u32) -> Option<Chunks> {
        self.0.chunks(id).pop()
    }

    fn cuts(&self, id: u32) -> Cuts {
        self.0.cuts(id)
    }
}

/// Establishes the invariant of a [`Stream`] for one that lists tables, whose keys may have different columns.
pub(crate) fn by_common_keys(tables: Stream, may_repeat_keys: bool) -> Result<Stream> {
    let (properties, context) = (tables.properties.clone(), tables.context.clone());
    let pairing = Pairing { key_equality: KeyEquality::Strict, required: Vec::new() };
    let aligned = Aligned::new(vec![tables], &Names::ALL, &pairing, may_repeat_keys)?;
    let is_exact = aligned.keeps_keys && !may_repeat_keys;
    Ok(Stream {
        keys: vec![aligned.keys.clone()],
        partitions: aligned.partitions.clone(),
        properties: Properties { is_exact, is_uniform: is_exact && properties.is_uniform, ..properties },
        reader: if aligned.members.is_none() { aligned.inputs[0].reader.clone() } else { Arc::new(Regrouped(aligned)) },
        context,
    })
}
