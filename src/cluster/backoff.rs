//! Random delays. Every node meets the same event at the same moment, and must not answer in step.

use std::time::Duration;

use super::Failure;

const FIRST: Duration = Duration::from_millis(500);
/// Short, so that the fleet is current soon after an outage. It stays the limit for as long as no
/// server is reached, because such attempts put no load on one.
const LONGEST_AT_FIRST: Duration = Duration::from_secs(10);
/// A server that goes on refusing is asked less often: after an eighth of the time so far.
const LONGEST: Duration = Duration::from_secs(60);

pub fn between(shortest: Duration, longest: Duration) -> Duration {
    shortest + longest.saturating_sub(shortest).mul_f64(fastrand::f64())
}

/// Delays that double while requests keep failing in the same way. Replace it to reset it.
#[derive(Default)]
pub struct Backoff {
    /// Whether the last attempt reached a server, and the delay after it.
    last: Option<(bool, Duration)>,
    /// The sum of the delays since the last attempt that reached no server.
    refused_for: Duration,
}

impl Backoff {
    pub fn after(&mut self, failure: &Failure) -> Duration {
        // A new kind of failure may mean that the server is coming back, so start short again.
        let answered = !matches!(failure, Failure::Transport(_));
        let longest = (self.refused_for / 8).clamp(LONGEST_AT_FIRST, LONGEST);
        let delay = match self.last {
            Some((last, delay)) if last == answered => longest.min(delay * 2),
            _ => FIRST,
        };
        self.last = Some((answered, delay));
        self.refused_for = if answered { self.refused_for + delay } else { Duration::ZERO };
        failure.retry_after() + between(delay / 2, delay)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_double_up_to_a_limit_and_start_again_when_the_server_answers() {
        let down = Failure::Transport(String::new());
        let busy = Failure::Status {
            code: 429,
            message: String::new(),
            retry_after: Duration::from_secs(1),
        };
        let mut backoff = Backoff::default();
        for millis in [500, 1000, 2000, 4000, 8000, 10_000, 10_000] {
            assert!((millis / 2..=millis).contains(&backoff.after(&down).as_millis()));
        }
        for millis in [500, 1000, 2000, 4000, 8000].into_iter().chain([10_000; 7]) {
            assert!(
                (1000 + millis / 2..=1000 + millis).contains(&backoff.after(&busy).as_millis())
            );
        }
        let overload = [&busy, &Failure::Overdue].into_iter().cycle();
        let much_later = overload.take(30).map(|failure| backoff.after(failure).as_secs()).last();
        assert!((30..=60).contains(&much_later.unwrap()));
    }
}
