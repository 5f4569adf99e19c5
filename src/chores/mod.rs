//! Writes other than the Node patch. Each runs as its own task and never delays a pass.

mod departures;
mod hold;
mod holder;
#[cfg(target_os = "linux")]
pub mod lvms;

pub use self::{
    departures::Departures,
    hold::{CLEANUP_TIMEOUT, Hold},
    holder::Holder,
};
