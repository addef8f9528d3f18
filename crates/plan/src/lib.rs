//! What a change would do, worked out from each object's state before and after. No I/O.
//!
//! The controllers describe a change as a [`Preview`]. A [`Plan`] gathers previews, finds their dangers, hides their
//! secrets, and prints them.

mod dangers;
mod fields;
mod markdown;
mod mask;
mod plan;
mod preview;
pub mod random;
#[cfg(test)]
mod tests;
mod text;

pub use dangers::{DangerKind, may_store_data};
pub use mask::{allow_server_defaults, mask};
pub use plan::Plan;
pub use preview::{Outlook, Preview, Transition};
