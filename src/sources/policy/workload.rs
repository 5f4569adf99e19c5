//! Bounds the memory and the steps that all of a node's policies take together.
//!
//! Each policy has a share of its own, which is enough for an ordinary one, so no other policy can
//! starve it. What it needs beyond that comes from a pool, while that lasts. Both are counts, so
//! `plan` and the agent agree.

use crate::expr::STEPS;

pub const OWN_BYTES: usize = 16 << 10;
const OWN_STEPS: usize = 1000;
pub const POOL_BYTES: usize = 16 << 20;
const POOL_STEPS: usize = 20 * STEPS;

/// What is left of the pool.
pub struct Workload {
    bytes: usize,
    steps: usize,
}

/// What is left for one policy.
pub struct Share<'a> {
    pool: &'a mut Workload,
    own: Workload,
}

impl Default for Workload {
    fn default() -> Self {
        Self { bytes: POOL_BYTES, steps: POOL_STEPS }
    }
}

impl Workload {
    pub fn share(&mut self) -> Share<'_> {
        Share { pool: self, own: Self { bytes: OWN_BYTES, steps: OWN_STEPS } }
    }
}

impl Share<'_> {
    pub fn bytes(&self) -> usize {
        self.own.bytes + self.pool.bytes
    }

    /// Takes all of them or none.
    pub fn take_bytes(&mut self, bytes: usize) -> bool {
        let fits = bytes <= self.bytes();
        if fits {
            take(bytes, &mut self.own.bytes, &mut self.pool.bytes);
        }
        fits
    }

    /// The most that one evaluation may take.
    pub fn steps(&self) -> usize {
        STEPS.min(self.own.steps + self.pool.steps)
    }

    pub fn take_steps(&mut self, steps: usize) {
        take(steps, &mut self.own.steps, &mut self.pool.steps);
    }
}

fn take(amount: usize, own: &mut usize, pool: &mut usize) {
    *pool = pool.saturating_sub(amount.saturating_sub(*own));
    *own = own.saturating_sub(amount);
}
