//! JSON as Go's `encoding/json` reads and writes it.

mod read;
mod write;

pub use read::decode;
pub use write::{Style, encode};
