//! Finds the constants that an expression compares an input with. A number that keeps changing
//! then needs a new evaluation only when it crosses one.

use super::{
    Budget, Input, Inputs, Path, eval, paths,
    tree::{Kind, Node},
};

/// Each use of `input`, with its thresholds if it is only compared with a constant. The result can
/// change only where a value passes from below a threshold to at or above it.
pub fn of(root: &Node, input: Input, budget: &mut Budget) -> Vec<(Path, Option<Vec<f64>>)> {
    let (mut uses, mut pending) = (Vec::new(), vec![root]);
    while let Some(node) = pending.pop() {
        if let Some(path) = paths::path(node) {
            uses.extend((path.input == input).then_some((path, None)));
        } else if let Some((path, thresholds)) = comparison(node, input, budget) {
            uses.push((path, Some(thresholds)));
        } else {
            pending.extend(node.children());
        }
    }
    uses
}

fn comparison(node: &Node, input: Input, budget: &mut Budget) -> Option<(Path, Vec<f64>)> {
    let Kind::Call(function, operands) = &node.kind else { return None };
    let [left, right] = &**operands else { return None };
    // Whether the result changes as the left operand reaches the right one, and as it passes it.
    let (at, past) = match function.symbol() {
        "<" | ">=" => (true, false),
        ">" | "<=" => (false, true),
        "==" | "!=" => (true, true),
        _ => return None,
    };
    let of_input = |node| paths::path(node).filter(|path| path.input == input);
    let (path, other, at, past) = match of_input(left) {
        Some(path) => (path, right, at, past),
        None => (of_input(right)?, left, past, at),
    };
    let number = constant(other, budget)?;
    Some((path, at.then_some(number).into_iter().chain(past.then(|| number.next_up())).collect()))
}

fn constant(node: &Node, budget: &mut Budget) -> Option<f64> {
    fn is_closed(node: &Node) -> bool {
        !matches!(node.kind, Kind::Input(_) | Kind::Variable(_))
            && node.children().into_iter().all(is_closed)
    }
    is_closed(node).then(|| eval::evaluate(node, &Inputs::default(), budget, None))?.ok()?.double()
}
