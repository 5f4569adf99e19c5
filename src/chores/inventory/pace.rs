//! Bounds the writes of an inventory whose facts keep changing, or that someone keeps editing.

use std::time::Duration;

use tokio::time::Instant;

/// How many writes may follow one another at once. One is earned back in each `INTERVAL`.
const BURST: u32 = 10;
const INTERVAL: Duration = Duration::from_secs(60);

pub struct Pace {
    /// When the writes so far will all have been earned back.
    rested: Instant,
    next: Instant,
}

impl Pace {
    pub fn new(now: Instant) -> Self {
        Self { rested: now, next: now }
    }

    /// The earliest time for the next write.
    pub fn next(&self) -> Instant {
        self.next
    }

    pub fn count(&mut self, now: Instant) {
        self.rested = self.rested.max(now) + INTERVAL;
        self.next = now + (self.rested - now).saturating_sub(INTERVAL * (BURST - 1));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ten_writes_go_at_once_and_then_one_a_minute_however_long_the_rest_before() {
        let mut pace = Pace::new(Instant::now());
        for day in 0..2 {
            let start = pace.next() + Duration::from_secs(86_400 * day);
            let seconds = [(); 13].map(|()| {
                let now = pace.next().max(start);
                pace.count(now);
                (now - start).as_secs()
            });
            assert_eq!(seconds, [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 60, 120, 180]);
        }
    }
}
