//! Lets threads that write at about the same time share one commit, and so one wait for a disk or a server.

use std::sync::mpsc::{Sender, channel};

use parking_lot::Mutex;

/// Items that wait for a commit, each of which gets an outcome.
pub(crate) struct CommitQueue<T, U>(Mutex<QueueState<T, U>>);

struct QueueState<T, U> {
    waiting: Vec<(T, Sender<Wakeup<U>>)>,
    has_leader: bool,
}

enum Wakeup<U> {
    Done(U),
    Lead,
}

impl<T, U> Default for CommitQueue<T, U> {
    fn default() -> Self {
        CommitQueue(Mutex::new(QueueState { waiting: Vec::new(), has_leader: false }))
    }
}

/// The items that one thread has taken on. It passes the lead on when dropped, also if that thread panics.
pub(crate) struct CommitGroup<'a, T, U> {
    queue: &'a CommitQueue<T, U>,
    members: Vec<(T, Sender<Wakeup<U>>)>,
}

impl<T, U> CommitGroup<'_, T, U> {
    /// The item at `position`. Past the end, those that have arrived meanwhile join the group.
    pub(crate) fn get(&mut self, position: usize) -> Option<&T> {
        if position == self.members.len() {
            self.members.append(&mut self.queue.0.lock().waiting);
        }
        self.members.get(position).map(|(item, _)| item)
    }

    pub(crate) fn items(&self) -> impl ExactSizeIterator<Item = &T> {
        self.members.iter().map(|(item, _)| item)
    }
}

impl<T, U> Drop for CommitGroup<'_, T, U> {
    fn drop(&mut self) {
        let mut state = self.queue.0.lock();
        state.has_leader = state.waiting.first().is_some_and(|(_, turn)| turn.send(Wakeup::Lead).is_ok());
    }
}

impl<T, U> CommitQueue<T, U> {
    /// Waits until `work`, on this thread or another, has given the outcome for `item` among all in its group.
    /// There is none if it panicked.
    pub(crate) fn submit(&self, item: T, work: impl FnOnce(&mut CommitGroup<T, U>) -> Vec<U>) -> Option<U> {
        let (sender, turns) = channel();
        let mut state = self.0.lock();
        state.waiting.push((item, sender));
        let has_leader = std::mem::replace(&mut state.has_leader, true);
        drop(state);
        if has_leader && let Wakeup::Done(outcome) = turns.recv().ok()? {
            return Some(outcome);
        }
        let mut group = CommitGroup { queue: self, members: std::mem::take(&mut self.0.lock().waiting) };
        let outcomes = work(&mut group);
        let members = std::mem::take(&mut group.members);
        drop(group);
        members.into_iter().zip(outcomes).for_each(|((_, turn), outcome)| _ = turn.send(Wakeup::Done(outcome)));
        if let Wakeup::Done(outcome) = turns.recv().ok()? { Some(outcome) } else { None }
    }
}
