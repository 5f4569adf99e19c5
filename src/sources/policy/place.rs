//! A node's place in a policy's rollout. Users rely on the formula, so it never changes.

use std::time::Duration;

use ring::digest::{SHA256, digest};

#[derive(Clone, Copy)]
pub struct Place(u64);

impl Place {
    pub fn new(policy: &str, node: &str) -> Self {
        let hash = digest(&SHA256, format!("{policy}/{node}").as_bytes());
        Self(hash.as_ref()[..8].iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    /// The least `percent` that includes the node.
    pub fn percent(self) -> u8 {
        (self.0 % 100) as u8 + 1
    }

    /// How far into `spread` the node's turn comes, in whole milliseconds.
    pub fn turn(self, spread: Duration) -> Duration {
        Duration::from_millis(((spread.as_millis() * u128::from(self.0)) >> 64) as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_is_the_start_of_the_hash() {
        // printf fast-storage/worker-1 | sha256sum
        assert_eq!(Place::new("fast-storage", "worker-1").0, 0x2e2b_907e_a8d7_f89d);
    }

    #[test]
    fn nodes_are_spread_evenly_over_the_percents_and_the_time() {
        let (mut by_percent, mut by_minute) = ([0; 10], [0; 10]);
        for place in (0..5000).map(|n| Place::new("p", &format!("worker-{n}"))) {
            by_percent[usize::from(place.percent() - 1) / 10] += 1;
            by_minute[place.turn(Duration::from_mins(10)).as_secs() as usize / 60] += 1;
        }
        for tenths in [by_percent, by_minute] {
            assert!(tenths.iter().all(|nodes| (430..570).contains(nodes)), "{tenths:?}");
        }
    }
}
