//! Lets threads that write at about the same time share one commit, and so one wait for the disk.

use std::sync::mpsc::{Sender, channel};

use parking_lot::Mutex;

pub struct Queue<T, U>(Mutex<State<T, U>>);

struct State<T, U> {
    waiting: Vec<(T, Sender<Turn<U>>)>,
    has_leader: bool,
}

enum Turn<U> {
    Done(U),
    Lead,
}

impl<T, U> Default for Queue<T, U> {
    fn default() -> Self {
        Queue(Mutex::new(State { waiting: Vec::new(), has_leader: false }))
    }
}

/// Passes the lead on, also if the leader panics.
struct Lead<'a, T, U>(&'a Queue<T, U>);

impl<T, U> Drop for Lead<'_, T, U> {
    fn drop(&mut self) {
        let mut state = self.0.0.lock();
        state.has_leader = state.waiting.first().is_some_and(|(_, turn)| turn.send(Turn::Lead).is_ok());
    }
}

impl<T, U> Queue<T, U> {
    /// Waits until `work`, on this thread or another, has given the outcome for `item` among all that were waiting.
    /// There is none if it panicked.
    pub fn submit(&self, item: T, work: impl FnOnce(&[&T]) -> Vec<U>) -> Option<U> {
        let (sender, turns) = channel();
        let mut state = self.0.lock();
        state.waiting.push((item, sender));
        let has_leader = std::mem::replace(&mut state.has_leader, true);
        drop(state);
        if has_leader && let Turn::Done(outcome) = turns.recv().ok()? {
            return Some(outcome);
        }
        let (lead, group) = (Lead(self), std::mem::take(&mut self.0.lock().waiting));
        let outcomes = work(&group.iter().map(|(item, _)| item).collect::<Vec<_>>());
        drop(lead);
        group.into_iter().zip(outcomes).for_each(|((_, turn), outcome)| _ = turn.send(Turn::Done(outcome)));
        if let Turn::Done(outcome) = turns.recv().ok()? { Some(outcome) } else { None }
    }
}
