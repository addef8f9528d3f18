//! YAML and JSON as Go reads and writes them.
//!
//! Kubernetes and Helm read YAML 1.1 and convert it to JSON: `yes` is a boolean, `0644` is octal,
//! keys become strings, the last duplicate key wins and `<<` merges. This crate does the same,
//! within [`MAX_DEPTH`] and [`MAX_ALIAS_BYTES`].
//!
//! ```
//! let value = pawl_yaml::to_json(b"mode: 0644\non: yes\n")?;
//! assert_eq!(pawl_yaml::to_string(&value), "mode: 420\n\"true\": true\n");
//! # Ok::<(), pawl_yaml::Error>(())
//! ```
//!
//! [`Reader`] and [`Emitter`] serve value models other than [`serde_json::Value`].

#![warn(missing_docs)]

mod emit;
mod encoding;
mod error;
pub mod footprint;
pub mod json;
mod node;
mod parse;
mod scalar;
mod scan;
mod stream;
mod value;

pub use emit::{Emitter, KeyOrder, Style};
pub use encoding::{decode_armor, decode_text};
pub use error::Error;
pub use node::{Content, Items, Mapping, Node};
pub use parse::{MAX_ALIAS_BYTES, MAX_DEPTH, Reader};
pub use scalar::{Scalar, is_timestamp};
pub use scan::{Commented, commented_scalars};
pub use stream::{PathSegment, for_each_at_depth, for_each_node_at_depth};
pub use value::{Scalars, documents, to_json, to_string, to_string_with};
