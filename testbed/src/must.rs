//! Forms for tests, which panic where the rest of the testbed returns an error.

#[track_caller]
pub fn until(what: &str, mut condition: impl FnMut() -> bool) {
    crate::until(what, || Ok(condition())).unwrap();
}
