//! Tells from a template alone how the lines of its output can start.

use gotmpl::parse::{ListNode, Node};

use crate::sources::nfd::names::Names;

pub fn names(tree: &ListNode) -> Vec<Names> {
    let mut found = Vec::new();
    walk(tree, true, &mut found);
    found
}

/// `at_start` is whether a line may start here. Returns whether one may start after `list`.
fn walk(list: &ListNode, mut at_start: bool, found: &mut Vec<Names>) -> bool {
    for node in &list.nodes {
        match node {
            Node::Text(text) => {
                for (place, line) in text.text.split('\n').enumerate() {
                    at_start |= place > 0;
                    let line = line.trim_start();
                    if at_start && !line.is_empty() {
                        at_start = false;
                        found.push(match line.split_once('=') {
                            Some((name, _)) => Names::Exactly(name.into()),
                            None => Names::StartingWith(line.into()),
                        });
                    }
                }
            }
            Node::Action(action) if at_start && action.pipe.decl.is_empty() => {
                found.push(Names::ALL)
            }
            Node::List(list) => at_start = walk(list, at_start, found),
            Node::If(branch) | Node::With(branch) | Node::Range(branch) => {
                // A loop's body also follows itself, and a break can leave it anywhere.
                let is_loop = matches!(node, Node::Range(_)) && breaks_lines(&branch.body);
                let after_body = walk(&branch.body, at_start || is_loop, found) || is_loop;
                let otherwise = branch.else_body.as_ref();
                at_start = otherwise.map_or(at_start, |it| walk(it, at_start, found)) || after_body;
            }
            _ => {}
        }
    }
    at_start
}

fn breaks_lines(list: &ListNode) -> bool {
    list.nodes.iter().any(|node| match node {
        Node::Text(text) => text.text.contains('\n'),
        Node::List(list) => breaks_lines(list),
        Node::If(branch) | Node::With(branch) | Node::Range(branch) => {
            breaks_lines(&branch.body) || branch.else_body.as_ref().is_some_and(breaks_lines)
        }
        _ => false,
    })
}
