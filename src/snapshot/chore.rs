//! Work beside the Node patch that a source asks for, as data. A worker in `chores` does it, and
//! its result comes back as an answer in the snapshot.

use std::{any::Any, sync::Arc};

use crate::model::Node;

/// It is found by its type, so each chore needs a type of its own for it.
pub type ChoreResult = Arc<dyn Any + Send + Sync>;

pub trait Chore: Any {
    /// What the cluster alone shows of the result, for a command that does not run on the node.
    fn evident_result(&self, _: &Node) -> Option<ChoreResult> {
        None
    }
}

/// One source's requests. A chore is left out while the source cannot tell what is due.
#[derive(Default)]
pub struct Chores(Vec<Box<dyn Chore>>);

impl Chores {
    pub fn with(mut self, chore: Option<impl Chore>) -> Self {
        self.0.extend(chore.map(|chore| Box::new(chore) as _));
        self
    }

    pub fn get<C: Chore>(&self) -> Option<&C> {
        self.0.iter().find_map(|chore| (&**chore as &dyn Any).downcast_ref())
    }

    pub fn evident_results(&self, node: &Node) -> Vec<ChoreResult> {
        self.0.iter().filter_map(|chore| chore.evident_result(node)).collect()
    }
}
