//! Which parts of the inputs an expression can read.

use super::{
    input::Input,
    tree::{Access, Kind, Node},
};

/// An input and keys into it. Only what lies under a path need be gathered, provided that
///
/// - each map on the way is there, even if it lacks the next key, and
/// - anything else met on the way is there whole: `'sse' in host.cpu.flags` has `sse` as its last
///   key, since the syntax does not say that `flags` is a list.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Path {
    pub input: Input,
    pub keys: Vec<String>,
}

pub fn of(root: &Node) -> Vec<Path> {
    let (mut paths, mut pending) = (Vec::new(), vec![root]);
    while let Some(node) = pending.pop() {
        match path(node) {
            Some(path) => paths.push(path),
            None => pending.extend(node.children()),
        }
    }
    paths.sort();
    paths.dedup();
    paths
}

/// The first node that selects exactly `wanted`.
pub fn find<'a>(node: &'a Node, wanted: &Path) -> Option<&'a Node> {
    let below = || node.children().into_iter().find_map(|child| find(child, wanted));
    (path(node).as_ref() == Some(wanted)).then_some(node).or_else(below)
}

/// The one that `node` selects, if that is all it does.
pub fn path(node: &Node) -> Option<Path> {
    match &node.kind {
        Kind::Input(input) => Some(Path { input: *input, keys: Vec::new() }),
        Kind::Access(_, operands) => {
            let [container, key] = &**operands;
            // These give a bool, so the path ends with them.
            if matches!(container.kind, Kind::Access(Access::Has | Access::In, _)) {
                return None;
            }
            let key = key.literal_string()?;
            let mut path = path(container)?;
            path.keys.push(key.to_owned());
            Some(path)
        }
        _ => None,
    }
}
