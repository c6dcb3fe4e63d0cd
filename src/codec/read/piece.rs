//! The points that a stretch of a file gave for one field, as they wait to be sorted into series.

use arrow::buffer::ScalarBuffer;

use crate::diagnostic::Result;
use crate::frame::{Array, Data, Kept, Name, Spill, Type};

/// The position of rows: their file, then their place in it.
pub type Order = [usize; 3];

pub struct Piece {
    pub order: Order,
    pub field: Option<Name>,
    pub ty: Type,
    /// What its points take in memory.
    pub bytes: usize,
    place: Place,
}

enum Place {
    InMemory(Points),
    /// A number of rows, and their sets, times and values.
    Spilled(usize, Box<[Kept; 3]>),
}

pub struct Points {
    pub sets: ScalarBuffer<u32>,
    pub times: PackedTimes,
    pub values: Array,
}

impl Piece {
    pub fn new(order: Order, field: Option<Name>, points: Points) -> Piece {
        let time_bytes = match &points.times {
            PackedTimes::Each(times) => size_of_val(&times[..]),
            PackedTimes::Runs(runs) => size_of_val(&runs[..]),
        };
        let bytes = size_of_val(&points.sets[..]) + time_bytes + points.values.bytes();
        Piece { order, field, ty: points.values.ty(), bytes, place: Place::InMemory(points) }
    }

    /// Moves the points out of memory if it has no room for them.
    pub fn kept_by(self, spill: Option<&Spill>) -> Result<Piece> {
        let (Place::InMemory(points), Some(spill)) = (&self.place, spill.filter(|it| !it.admits(self.bytes))) else {
            return Ok(self);
        };
        let sets: Vec<u64> = points.sets.iter().map(|&set| set.into()).collect();
        let times = Array::from_times(points.times.unpack(&mut Vec::new()).to_vec());
        let columns = [spill.write(sets.into())?, spill.write(times)?, spill.write(points.values.clone())?];
        Ok(Piece { place: Place::Spilled(points.sets.len(), columns.into()), ..self })
    }

    pub fn is_spilled(&self) -> bool {
        matches!(self.place, Place::Spilled(..))
    }

    pub fn into_points(self) -> Result<Points> {
        match self.place {
            Place::InMemory(points) => Ok(points),
            Place::Spilled(rows, columns) => {
                let [sets, times, values] = columns.map(|column| column.slice(0..rows));
                let sets = sets?.words().unwrap_or_default().iter().map(|&set| set as u32).collect();
                let Data::Time(times) = times?.data().clone() else { unreachable!("times were written") };
                Ok(Points { sets, times: PackedTimes::new(times), values: values? })
            }
        }
    }
}

/// A file in time order has each time once for every series, so there it is held once for each run of rows.
pub enum PackedTimes {
    Each(ScalarBuffer<i64>),
    Runs(Vec<(i64, usize)>),
}

impl PackedTimes {
    pub fn new(times: ScalarBuffer<i64>) -> PackedTimes {
        let changes = times.windows(2).filter(|pair| pair[0] != pair[1]).count();
        match 4 * changes < times.len() {
            true => PackedTimes::Runs(times.chunk_by(i64::eq).map(|run| (run[0], run.len())).collect()),
            false => PackedTimes::Each(times),
        }
    }

    /// One time for each row, in `buffer` if they must be written out.
    pub fn unpack<'a>(&'a self, buffer: &'a mut Vec<i64>) -> &'a [i64] {
        match self {
            PackedTimes::Each(times) => times,
            PackedTimes::Runs(runs) => {
                buffer.clear();
                runs.iter().for_each(|&(time, rows)| buffer.resize(buffer.len() + rows, time));
                buffer
            }
        }
    }
}
