//! Results that are costly to work out from some inputs, and that every pass needs.

use std::{
    any::{Any, TypeId},
    cell::RefCell,
    collections::BTreeMap,
    sync::Arc,
};

use super::Input;

/// At most one result of each type.
#[derive(Default)]
pub struct Derived(RefCell<BTreeMap<TypeId, Kept>>);

struct Kept {
    inputs: Vec<Input>,
    result: Arc<dyn Any + Send + Sync>,
}

impl Derived {
    pub fn get_or_make<T: Any + Send + Sync>(
        &self,
        inputs: Vec<Input>,
        make: impl FnOnce() -> T,
    ) -> Arc<T> {
        let id = TypeId::of::<T>();
        let kept =
            self.0.borrow().get(&id).filter(|it| it.inputs == inputs).map(|it| it.result.clone());
        kept.and_then(|result| result.downcast().ok()).unwrap_or_else(|| {
            let result = Arc::new(make());
            self.0.borrow_mut().insert(id, Kept { inputs, result: result.clone() });
            result
        })
    }

    pub fn forget(&mut self, changed: &Input) {
        self.0.get_mut().retain(|_, kept| !kept.inputs.contains(changed));
    }
}
