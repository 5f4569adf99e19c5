//! One copy of each text. Most nodes of a fleet have the same settings, hardware and messages.

use std::{collections::HashSet, sync::Arc};

#[derive(Default)]
pub struct Texts {
    all: HashSet<Arc<str>>,
    /// How many were in use at the last pruning.
    kept: usize,
}

impl Texts {
    pub fn share(&mut self, text: &str) -> Arc<str> {
        if let Some(shared) = self.all.get(text) {
            return shared.clone();
        }
        // Pruning only when the set has doubled keeps the cost of each text constant.
        if self.all.len() > self.kept * 2 {
            self.all.retain(|text| Arc::strong_count(text) > 1);
            self.kept = self.all.len();
        }
        let shared = Arc::<str>::from(text);
        self.all.insert(shared.clone());
        shared
    }
}

#[test]
fn a_text_is_shared_while_it_is_in_use_and_freed_afterwards() {
    let mut texts = Texts::default();
    let used = texts.share("used");
    (0..100).for_each(|number| drop(texts.share(&number.to_string())));
    assert!(Arc::ptr_eq(&used, &texts.share("used")) && texts.all.len() <= 3);
}
