//! The costliest expressions that we know of end, on the stack of an ordinary thread.

use std::thread;

use super::*;
use crate::expr::MOST_BYTES;

#[test]
fn a_hostile_expression_ends_within_the_budget_on_a_small_stack() {
    let run = || {
        let (mut refused, mut stopped) = (0, 0);
        let sources = testbed::hostile::expressions(1, 360);
        for source in &sources {
            assert!(source.len() <= MOST_BYTES, "{source}");
            let Err(error) = test(source) else { continue };
            // A slip in the generator would leave the evaluator untried.
            let words = error.to_string();
            assert!(!words.contains("syntax") && !words.contains("unknown"), "{source}: {error}");
            refused += usize::from(words.contains("levels deep"));
            stopped += usize::from(is_over_budget(&error));
        }
        assert!(refused > 0 && stopped > sources.len() / 4, "{refused} and {stopped}");
    };
    thread::Builder::new().stack_size(2 << 20).spawn(run).unwrap().join().unwrap();
}
