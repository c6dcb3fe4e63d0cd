//! Says where each series lies in a block of rows.

use std::ops::Range;

use super::{Kept, Spill};
use crate::diagnostic::Result;

/// Every block of a file in time order has every series, so directories grow with the rows and are kept as they are.
pub struct Directory {
    /// For each slot, and one more, where its values start. The high half says where its times do.
    starts: Kept,
    slots: usize,
}

impl Directory {
    pub fn new(starts: impl Iterator<Item = (u32, u32)>, spill: &Spill) -> Result<Directory> {
        let starts: Vec<u64> = starts.map(|(values, times)| u64::from(values) | u64::from(times) << 32).collect();
        Ok(Directory { slots: starts.len() - 1, starts: spill.keep(starts.into())? })
    }

    /// Passes each of the ascending `slots` that has rows to `visit`: its position, its rows, and where its times start.
    pub fn find(&self, slots: &[u32], mut visit: impl FnMut(usize, Range<usize>, usize)) -> Result<()> {
        /// Reading past this many slots costs about as much as another read.
        const NEAR: u32 = 512;
        let (known, mut position) = (slots.partition_point(|&slot| (slot as usize) < self.slots), 0);
        for near in slots[..known].chunk_by(|a, b| b - a < NEAR) {
            let starts = self.starts.slice(near[0] as usize..near[near.len() - 1] as usize + 2)?;
            let starts = starts.words().unwrap_or_default();
            for slot in near.iter().map(|slot| (slot - near[0]) as usize) {
                let rows = starts[slot] as u32 as usize..starts[slot + 1] as u32 as usize;
                if !rows.is_empty() {
                    visit(position, rows, (starts[slot] >> 32) as usize);
                }
                position += 1;
            }
        }
        Ok(())
    }
}
