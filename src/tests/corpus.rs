//! The test that every parser gets: no input makes it panic, and its cost is in step with the size.
//!
//! A sample is valid input, in which `«` and `»` mark the stretches that may be repeated. In them,
//! `№` stands for the number of the repeat. So `«key№=1\n»` grows to many lines, `key=«1»` to one
//! long line, `«key=1\n»` to a repeated key, and `«(»1«)»` to deep nesting.
//!
//! The cost is the bytes that the parser allocates, which are the same on a loaded machine. They
//! bound its memory, and all work that copies. A search that allocates nothing does not show.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;

use super::mutation::mutate;

/// How many times as many repeats the large input has as the small one.
const GROWTH: usize = 16;
/// A buffer that doubles can be twice the size of its content. Quadratic cost needs [`GROWTH`].
const LEEWAY: usize = 3;
/// Copies of the large input that are free, because the small one may fit in a fixed buffer.
const COPIES: usize = 16;

pub struct Corpus<'a> {
    samples: Vec<&'a str>,
    pieces: Vec<&'a str>,
    rounds: usize,
    most_bytes: usize,
}

impl<'a> Corpus<'a> {
    pub fn of(samples: impl IntoIterator<Item = &'a str>) -> Self {
        let samples = samples.into_iter().collect();
        Self { samples, pieces: Vec::new(), rounds: 500, most_bytes: 16 << 10 }
    }

    /// Bits of the parser's syntax for mutations to insert, with spaces between them.
    pub fn with_pieces(self, pieces: &'a str) -> Self {
        Self { pieces: pieces.split_whitespace().collect(), ..self }
    }

    /// How many mutated inputs are tried, of all samples together.
    pub fn rounds(self, rounds: usize) -> Self {
        Self { rounds, ..self }
    }

    /// The size that a sample grows to. Keep it within the parser's own limit.
    pub fn up_to(self, most_bytes: usize) -> Self {
        Self { most_bytes, ..self }
    }

    /// `accepts` runs the parser, asserts what holds for any input, and says whether it was valid.
    #[track_caller]
    pub fn check(&self, mut accepts: impl FnMut(&str) -> bool) {
        self.check_bytes(|bytes| accepts(&String::from_utf8_lossy(bytes)));
    }

    #[track_caller]
    pub fn check_bytes(&self, mut accepts: impl FnMut(&[u8]) -> bool) {
        let mut accepts = |input: &[u8]| {
            catch_unwind(AssertUnwindSafe(|| accepts(input))).unwrap_or_else(|_| {
                let start = String::from_utf8_lossy(&input[..input.len().min(2000)]);
                panic!("that panic was on {} bytes that start {start:?}", input.len())
            })
        };
        let mut faults = Vec::new();
        let (mut rng, mut accepted) = (Rng::with_seed(1), 0);
        for sample in self.samples.iter().cycle().take(self.rounds) {
            let input = mutate(&repeated(sample, rng.usize(1..3)), &self.pieces, &mut rng);
            accepted += usize::from(accepts(&input));
        }
        if accepted < self.rounds / 50 {
            faults.push(format!("only {accepted} mutations are valid, so they reach too little"));
        }
        for sample in self.samples.iter().filter(|sample| sample.contains('«')) {
            faults.extend(self.fault_of_growth(sample, &mut accepts));
        }
        assert!(faults.is_empty(), "{}", faults.join("\n"));
    }

    fn fault_of_growth(
        &self,
        sample: &str,
        accepts: &mut impl FnMut(&[u8]) -> bool,
    ) -> Option<String> {
        // This also pays for whatever the parser sets up on first use.
        if !accepts(repeated(sample, 1).as_bytes()) {
            return Some(format!("{sample:?} is not valid, so its growth shows nothing"));
        }
        let [none, one] = [0, 1].map(|times| repeated(sample, times).len());
        let times = (self.most_bytes - none) / (one - none) / GROWTH;
        assert!(times > 0, "{sample:?} has no room to grow");
        let [fixed, small, large] = [1, times, times * GROWTH].map(|times| {
            let input = repeated(sample, times);
            allocation_counter::measure(|| _ = accepts(input.as_bytes())).bytes_total as usize
        });
        // A large fixed cost would hide the growth.
        let [small, large] = [small, large].map(|bytes| bytes.saturating_sub(fixed));
        (large > LEEWAY * GROWTH * small + COPIES * self.most_bytes).then(|| {
            format!("{sample:?} takes {small} more bytes, and {large} at {GROWTH} times the size")
        })
    }
}

fn repeated(sample: &str, times: usize) -> String {
    let mut text = String::new();
    for (place, stretch) in sample.split(['«', '»']).enumerate() {
        if place % 2 == 0 {
            text += stretch;
        } else if stretch.contains('№') {
            // Of one width, so that each repeat has the same size.
            text.extend((0..times).map(|n| stretch.replace('№', &(10_000 + n).to_string())));
        } else {
            text += &stretch.repeat(times);
        }
    }
    text
}

#[test]
#[should_panic(expected = "at 16 times the size")]
fn a_parser_that_copies_the_rest_for_each_line_fails() {
    Corpus::of(["«key№=1\n»"]).check(|text| {
        text.match_indices('\n').for_each(|(end, _)| drop(text[end..].to_owned()));
        true
    });
}

#[test]
#[should_panic(expected = "that panic was on")]
fn a_parser_that_cuts_a_character_in_two_fails() {
    Corpus::of(["key=1"]).check(|text| text.len() > 3 && &text[..3] == "key");
}

#[test]
#[should_panic(expected = "is not valid")]
fn a_sample_that_the_parser_refuses_fails() {
    Corpus::of(["«a»"]).check(|text| text != "a");
}
