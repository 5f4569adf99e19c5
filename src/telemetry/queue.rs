//! Entries on their way to one sink, which may block for any time.
//!
//! A thread writes them, and ends when none is left, so an idle agent has no such thread.
//! tracing-appender would keep one, and can carry only bytes, which tracing-journald does not give.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread,
};

use prometheus_client::metrics::counter::Counter;

use super::{log::Entry, stats::STATS};

/// Room for a pass that changes several thousand keys.
const MOST_BYTES: usize = 2 << 20;

pub struct Queue {
    sink: &'static str,
    write: Box<dyn Fn(&Entry) + Send + Sync>,
    all_dropped: Counter,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    entries: VecDeque<Arc<Entry>>,
    bytes: usize,
    /// How many are missing before the first of `entries`.
    dropped: u64,
    is_writing: bool,
}

impl State {
    fn pop(&mut self) -> Option<Arc<Entry>> {
        self.entries.pop_front().inspect(|entry| self.bytes -= entry.bytes())
    }
}

impl Queue {
    pub fn new(sink: &'static str, write: impl Fn(&Entry) + Send + Sync + 'static) -> Arc<Self> {
        let all_dropped = STATS.log_lines_dropped.get_or_create(&[("sink", sink)]).clone();
        Arc::new(Self { sink, write: Box::new(write), all_dropped, state: Mutex::default() })
    }

    pub fn push(self: &Arc<Self>, entry: Arc<Entry>) {
        let mut state = self.state();
        // The oldest go, so the last words before an exit stay. Half go at once, or a slow sink
        // would get a notice before every entry.
        if state.bytes >= MOST_BYTES {
            while state.bytes > MOST_BYTES / 2 && state.pop().is_some() {
                state.dropped += 1;
                self.all_dropped.inc();
            }
        }
        state.bytes += entry.bytes();
        state.entries.push_back(entry);
        let was_writing = std::mem::replace(&mut state.is_writing, true);
        drop(state);
        let queue = self.clone();
        // With no thread to be had, the risk of a stall is better than no log at all.
        if !was_writing && thread::Builder::new().spawn(move || queue.write_all()).is_err() {
            self.write_all();
        }
    }

    /// How many entries are not yet written in full.
    pub fn unwritten(&self) -> usize {
        let state = self.state();
        state.entries.len() + usize::from(state.is_writing)
    }

    fn write_all(&self) {
        while let Some((dropped, entry)) = self.take() {
            if dropped > 0 {
                (self.write)(&Entry::gap(dropped, self.sink, entry.time));
            }
            (self.write)(&entry);
        }
    }

    /// The next entry, and how many were dropped before it. After None, the writer must end.
    fn take(&self) -> Option<(u64, Arc<Entry>)> {
        let mut state = self.state();
        let Some(entry) = state.pop() else {
            // This also frees the room that a burst took.
            *state = State::default();
            return None;
        };
        Some((std::mem::take(&mut state.dropped), entry))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use jiff::Timestamp;

    use super::*;

    #[test]
    fn every_entry_is_written_in_order_or_counted_where_it_is_missing() {
        const ALL: u64 = 30_000;
        // The sink blocks until the test reads it.
        let (sender, written) = mpsc::sync_channel(0);
        let queue = Queue::new("test", move |entry| sender.send(entry.message.clone()).unwrap());
        for number in 0..ALL {
            let mut entry = Entry::gap(0, "", Timestamp::now());
            entry.message = number.to_string();
            queue.push(entry.into());
        }
        assert!(queue.state().bytes < MOST_BYTES + 1000);
        let (mut next, mut dropped) = (0, 0);
        while next < ALL {
            let message = written.recv().unwrap();
            if let Some(rest) = message.strip_prefix("Dropped ") {
                let count: u64 = rest.split(' ').next().unwrap().parse().unwrap();
                (next, dropped) = (next + count, dropped + count);
            } else {
                assert_eq!(message, next.to_string());
                next += 1;
            }
        }
        assert!(dropped > 0);
        assert_eq!((next, queue.all_dropped.get()), (ALL, dropped));
    }
}
