//! What the commands need from the operating system. The agent itself runs only on Linux.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(target_os = "linux"))]
mod non_linux;
#[cfg(target_os = "linux")]
mod resolver;

#[cfg(not(target_os = "linux"))]
pub use self::non_linux::*;
#[cfg(target_os = "linux")]
pub use self::{linux::*, resolver::resolve};
