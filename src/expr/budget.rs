//! Work counted in steps, so that every machine stops at the same place.

use super::error::Fault;

/// The budget of one policy. A step stands for some tens of nanoseconds, and for about
/// [`BYTES_A_STEP`] of memory.
pub const STEPS: usize = 250_000;
pub const BYTES_A_STEP: usize = 16;
/// The steps for one more value in a list, with room for the list to grow.
pub const ITEM: usize = 3;

#[derive(Debug)]
pub struct Budget {
    steps: usize,
    left: usize,
}

impl Default for Budget {
    fn default() -> Self {
        Self::of(STEPS)
    }
}

impl Budget {
    pub fn of(steps: usize) -> Self {
        Self { steps, left: steps }
    }

    /// Pays for work that is about to be done. After one refusal nothing is left.
    pub fn spend(&mut self, steps: usize) -> Result<(), Fault> {
        let left = self.left.checked_sub(steps);
        self.left = left.unwrap_or(0);
        if left.is_some() { Ok(()) } else { Err(Fault::OverBudget) }
    }

    /// For reading or writing this many bytes.
    pub fn text(&mut self, bytes: usize) -> Result<(), Fault> {
        self.spend(bytes / BYTES_A_STEP)
    }

    /// For making a list of this many values.
    pub(super) fn items(&mut self, count: usize) -> Result<(), Fault> {
        self.spend(count.saturating_add(1).saturating_mul(ITEM))
    }

    pub fn spent(&self) -> usize {
        self.steps - self.left
    }
}
