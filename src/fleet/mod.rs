//! What a person does to many nodes at once, with their own credentials.

pub mod cleanup;
pub mod departed;
pub mod enrolment;
pub mod explain;
pub mod preview;
mod probe;
pub mod status;
pub mod survey;
pub mod world;

use futures::{StreamExt, stream};

/// Requests in flight. More would crowd out the caller's other work in their priority level.
const PARALLEL: usize = 16;

/// The results, in order.
async fn in_parallel<T>(jobs: impl IntoIterator<Item = impl Future<Output = T>>) -> Vec<T> {
    stream::iter(jobs).buffered(PARALLEL).collect().await
}

/// "1 node", "2 nodes"
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The first few, and how many more there are.
pub fn some(names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 5;
    let shown: Vec<_> = names.iter().take(SHOWN).map(AsRef::as_ref).collect();
    match names.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
