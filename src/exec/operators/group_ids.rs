//! Finds which rows of a frame belong to one row of a grouped result, without moving them.

use crate::frame::accumulator::Accumulator;
use crate::frame::{Column, Frame, KeyEquality, Ranks, Role, offsets_of};

/// Rows have the same group id if they agree in all the columns of a frame. Series on one time grid have the same rows, so
/// only one table of each such kind, its leader, is ranked.
pub(crate) struct GroupIds {
    frame: Frame,
    groups: Ranks,
    leaders: Frame,
    /// The group of each leader, and the id of each of their rows.
    leader_groups: Ranks,
    ranks: Ranks,
    /// For each table, its leader.
    led_by: Vec<u32>,
}

fn row_columns(frame: &Frame) -> impl Iterator<Item = &Column> {
    frame.columns().iter().filter(|column| column.role == Role::Row)
}

impl GroupIds {
    /// Just the `chosen` columns, with those that have one value for each table as the key.
    pub(crate) fn key_columns(frame: &Frame, chosen: impl Fn(&Column) -> bool) -> Frame {
        let keyed =
            |it: &Column| Column { role: if it.role == Role::Row { Role::Row } else { Role::Key }, ..it.clone() };
        frame.with_columns(frame.columns().iter().filter(|column| chosen(column)).map(keyed))
    }

    /// Numbers the rows of `frame`, whose tables may share a key.
    pub(crate) fn new(frame: Frame) -> GroupIds {
        let groups = Ranks::of_keys([&frame], KeyEquality::Strict);
        let words: Option<Vec<&[u64]>> =
            row_columns(&frame).map(|column| column.array.words().filter(|_| column.array.nulls().is_none())).collect();
        let are_alike = |a: usize, b: usize| {
            let (a, b) = (frame.range(a), frame.range(b));
            a.len() == b.len() && words.as_ref().is_some_and(|all| all.iter().all(|it| it[a.clone()] == it[b.clone()]))
        };
        let (mut leaders, mut latest) = (Vec::<u32>::new(), vec![None; groups.count]);
        let leader = |(table, &group): (usize, &u32)| {
            let known = latest[group as usize].filter(|&it: &u32| are_alike(leaders[it as usize] as usize, table));
            *latest[group as usize].insert(known.unwrap_or_else(|| {
                leaders.push(table as u32);
                leaders.len() as u32 - 1
            }))
        };
        let led_by = groups.ids.iter().enumerate().map(leader).collect();
        let leader_groups = Ranks { ids: leaders.iter().map(|&it| groups.ids[it as usize]).collect(), ..groups };
        let leaders = frame.take_tables(&leaders);
        let ranks = Ranks::equal(leaders.rows()).then_arrays(row_columns(&leaders).map(|column| &column.array));
        GroupIds { ranks: ranks.within(&leaders, &leader_groups), frame, groups, leaders, leader_groups, led_by }
    }

    /// The ids of each table's rows.
    fn by_table(&self) -> impl Iterator<Item = &[u32]> {
        self.led_by.iter().map(|&leader| &self.ranks.ids[self.leaders.range(leader as usize)])
    }

    /// How many ids there are.
    pub(crate) fn count(&self) -> usize {
        self.ranks.count
    }

    /// Passes each row's id and value to `visit`.
    #[inline]
    pub(crate) fn each<T: Copy>(&self, values: &[T], mut visit: impl FnMut(usize, T)) {
        for (rows, ids) in self.frame.ranges().zip(self.by_table()) {
            values[rows].iter().zip(ids).for_each(|(&value, &id)| visit(id as usize, value));
        }
    }

    /// For each id, what `A` makes of its rows' values, in the order of the rows.
    pub(crate) fn accumulate<A: Accumulator>(&self, values: &[A::Value]) -> Vec<A::Value> {
        let mut states = vec![A::EMPTY; self.count()];
        let slice = &mut states[..];
        self.each(values, |id, value| slice[id] = A::merge(slice[id], A::of(value)));
        states.into_iter().map(A::finish).collect()
    }

    /// For each row, the value of its id.
    pub(crate) fn spread<T: Copy>(&self, values: &[T]) -> Vec<T> {
        let mut spread = Vec::with_capacity(self.frame.rows());
        self.by_table().for_each(|ids| spread.extend(ids.iter().map(|&id| values[id as usize])));
        spread
    }

    /// One table for each key, with one row for each id.
    pub(crate) fn distinct(&self) -> Frame {
        let (firsts, mut lengths) = (self.ranks.firsts(), vec![0; self.groups.count]);
        for (rows, &group) in self.leaders.ranges().zip(&self.leader_groups.ids) {
            lengths[group as usize] += rows.filter(|&row| firsts[self.ranks.ids[row] as usize] as usize == row).count();
        }
        let row_columns = row_columns(&self.leaders).map(|column| column.with_array(column.array.take(&firsts)));
        self.frame.with_single_rows([]).take_tables(&self.groups.firsts()).with_rows(offsets_of(lengths), row_columns)
    }
}
