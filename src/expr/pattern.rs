//! Regular expressions, priced by the size of their automaton.

use regex_lite::{Regex, RegexBuilder};

use super::{
    MOST_BYTES,
    budget::Budget,
    error::{Fault, quoted},
};

/// regex-lite does not tell an automaton's size, so a pattern gets the first of these that it fits.
const SIZES: [usize; 7] = [512, 1024, 2048, 4096, 8192, 16384, 32768];
/// What regex-lite counts for a state, on every 64-bit machine.
const STATE_BYTES: usize = 32;
/// A search visits each state at most once for each byte.
const VISITS_A_STEP: usize = 3;

#[derive(Debug)]
pub struct Pattern {
    regex: Regex,
    states: usize,
}

impl Pattern {
    pub fn new(text: &str, budget: &mut Budget) -> Result<Self, Fault> {
        // A computed pattern can be any length, and parsing takes some 200 bytes for each byte.
        if text.len() > MOST_BYTES {
            return Err(too_large(text));
        }
        for size in SIZES {
            let states = size / STATE_BYTES;
            budget.spend(4 * text.len() + 2 * states)?;
            match RegexBuilder::new(text).size_limit(size).build() {
                Ok(regex) => {
                    // The first search makes, and keeps, four words for each state and group.
                    budget.text(states * regex.captures_len() * 32)?;
                    return Ok(Self { regex, states });
                }
                // The crate's errors differ only in their words.
                Err(error) if error.to_string().contains("size limit") => {}
                Err(error) => {
                    return Err(format!("bad regular expression {}: {error}", quoted(text)).into());
                }
            }
        }
        Err(too_large(text))
    }

    pub fn matches(&self, text: &str, budget: &mut Budget) -> Result<bool, Fault> {
        self.pay(text.len(), budget)?;
        Ok(self.regex.is_match(text))
    }

    /// Each search is paid for to the end of the text, which it may read before it settles.
    pub fn find<'a>(
        &self,
        text: &'a str,
        most: usize,
        budget: &mut Budget,
    ) -> Result<Vec<&'a str>, Fault> {
        let (mut found, mut matches, mut ahead) =
            (Vec::new(), self.regex.find_iter(text), text.len());
        while found.len() < most {
            self.pay(ahead, budget)?;
            let Some(next) = matches.next() else { break };
            ahead = text.len() - next.end();
            if next.is_empty() {
                // The iterator may have searched twice to get past the match before.
                self.pay(ahead, budget)?;
            }
            found.push(next.as_str());
        }
        Ok(found)
    }

    /// `with` may name groups, as `$1` or `${name}`.
    pub fn replace(&self, text: &str, with: &str, budget: &mut Budget) -> Result<String, Fault> {
        let found = self.find(text, usize::MAX, budget)?;
        // No group is longer than its match, and matches do not overlap.
        budget.text(found.len() * with.len() + (1 + with.matches('$').count()) * text.len())?;
        Ok(self.regex.replace_all(text, with).into_owned())
    }

    fn pay(&self, bytes: usize, budget: &mut Budget) -> Result<(), Fault> {
        budget.spend(self.states.saturating_mul(bytes + 1) / VISITS_A_STEP)
    }
}

fn too_large(text: &str) -> Fault {
    format!("the regular expression {} is too large", quoted(text)).into()
}
