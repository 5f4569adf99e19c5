//! The oracle: where a Node ends up once every timer has run out, for each answer that an unknown
//! `when` could turn out to give. It uses none of the agent's code, and does not read the ledger.

use serde_json::Value;

use super::{meaning::*, scene::LINKS};

/// One way in which things can end.
pub struct End<'a> {
    /// The policies that select the Node and name the start-up taint.
    gates: Vec<&'a Value>,
    /// Those that select it and whose `when` is true, best rank first.
    active: Vec<&'a Value>,
}

impl<'a> End<'a> {
    /// `guess` answers for a policy whose `when` has no answer.
    fn new(all: &[&'a Value], node: &Value, inputs: Inputs, guess: impl Fn(usize) -> bool) -> Self {
        let mut end = Self { gates: Vec::new(), active: Vec::new() };
        // Each round follows the chains by one more link.
        for _ in 0..=LINKS.len() {
            let sees = |link: &str| end.has_link(link);
            let (mut gates, mut active) = (Vec::new(), Vec::new());
            for (n, &policy) in all.iter().enumerate() {
                if selects_seeing(policy, node, sees) {
                    gates.extend(is_gate(policy).then_some(policy));
                    let answer = condition_seeing(policy, node, inputs, sees);
                    active.extend(answer.unwrap_or_else(|| guess(n)).then_some(policy));
                }
            }
            end = Self { gates, active };
        }
        end.active.sort_by_key(|policy| rank(policy));
        end
    }

    pub fn has_link(&self, link: &str) -> bool {
        self.active.iter().any(|policy| policy["spec"]["labels"][link] == "v")
    }

    /// Whether the taint is off in the end, and `node` has all that its gates want already.
    /// A taint that was put back needs no gate to go.
    pub fn is_open(&self, node: &Value, is_put_back: bool) -> bool {
        let winner = |key| self.active.iter().find_map(|policy| wishes(policy).remove(key));
        let is_met = |(key, wish)| winner(key) == Some(wish) && on(node).get(key) == Some(&wish);
        let is_satisfied =
            |gate: &&'a Value| self.active.contains(gate) && wishes(gate).into_iter().all(is_met);
        (is_put_back || !self.gates.is_empty()) && self.gates.iter().all(is_satisfied)
    }
}

/// Every end. Each of the `deleted` policies may be made again as it was, or not.
pub fn ends<'a>(
    policies: &[&'a Value],
    deleted: &[&'a Value],
    node: &Value,
    inputs: Inputs,
) -> Vec<End<'a>> {
    let mut ends = Vec::new();
    for returning in subsets(deleted) {
        let all = [policies, &returning].concat();
        let is_unknown = |n: &usize| condition_seeing(all[*n], node, inputs, |_| true).is_none();
        for trues in subsets(&Vec::from_iter((0..all.len()).filter(is_unknown))) {
            ends.push(End::new(&all, node, inputs, |n| trues.contains(&n)));
        }
    }
    ends
}

fn subsets<T: Copy>(all: &[T]) -> Vec<Vec<T>> {
    let Some((&first, rest)) = all.split_first() else { return vec![Vec::new()] };
    subsets(rest).into_iter().flat_map(|it| [[&it[..], &[first]].concat(), it]).collect()
}
