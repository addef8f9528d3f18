//! Go's text/template and the Sprig functions, for templates that are not trusted.
//!
//! A [`Template`] is parsed once and can be shared between threads. A [`Set`] gives templates
//! their names, and an [`Executor`] runs them over [`Value`]s within [`Limits`].
//!
//! ```
//! use std::sync::Arc;
//! use pawl_gotemplate::{Executor, Functions, Limits, Map, Set, Template};
//!
//! let functions = Functions::new(&[]);
//! let template = Template::parse("hello", "{{ .name | upper | quote }}", &functions)?;
//! let mut set = Set::default();
//! set.add("hello", Arc::new(template));
//!
//! let data = Map::from_iter([("name", "pawl")]);
//! let mut executor = Executor::new(&set, &functions, Limits::default());
//! assert_eq!(executor.execute("hello", data.into())?, b"\"PAWL\"");
//! # Ok::<(), pawl_gotemplate::Error>(())
//! ```

#![warn(missing_docs)]

mod budget;
mod error;
mod exec;
mod format;
mod function;
mod functions;
pub mod json;
mod meter;
mod quota;
mod set;
mod stack;
mod strconv;
mod syntax;
mod unicode;
mod value;

pub use budget::{Budget, Limit, Limits};
pub use error::{Error, ErrorKind, Location, Result};
pub use exec::Executor;
pub use function::{Args, Function, Functions, Param};
pub use functions::regex::GoRegex;
pub use quota::Quota;
pub use set::Set;
pub use syntax::Template;
pub use value::{Encoded, Entries, List, Map, Object, Str, Type, Value};
