//! Loads Helm charts, merges values, and renders and orders manifests as Helm 4.2 does.
//!
//! Charts are not trusted: past a [`Limit`] comes an error. A render reaches the outside world only
//! through its [`Host`].
//!
//! ```no_run
//! use pawl_chart::{Capabilities, Chart, Offline, RenderOptions, Values};
//!
//! let chart = Chart::from_dir("charts/web".as_ref())?;
//! let options = RenderOptions {
//!     release_name: "web",
//!     namespace: "default",
//!     revision: 1,
//!     is_upgrade: false,
//!     values: &Values::from_yaml(b"replicas: 3")?,
//!     capabilities: &Capabilities::default(),
//!     skip_schema_validation: false,
//!     version_override: None,
//! };
//! for manifest in chart.render(&options, &Offline)?.manifests {
//!     println!("{} from {}", manifest.kind, manifest.path);
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![warn(missing_docs)]

mod capabilities;
mod chart;
mod error;
mod functions;
mod glob;
mod handlebars;
mod hook;
mod host;
mod limits;
mod load;
mod manifest;
mod metadata;
mod order;
mod render;
mod schema;
mod stored;
mod tree;
mod values;

pub use capabilities::Capabilities;
pub use chart::Chart;
pub use error::Error;
pub use glob::Glob;
pub use hook::{Hook, HookDeletePolicy, HookEvent};
pub use host::{Host, HostError, Offline};
pub use limits::{Limit, MAX_ARCHIVE_BYTES};
pub use load::IgnoreRules;
pub use manifest::{CrdFile, Manifest, Rendered, split_manifests};
pub use metadata::{Dependency, Maintainer, Metadata};
pub use order::{install_order, uninstall_order};
pub use pawl_gotemplate::Quota;
pub use render::{RENDER_STACK_BYTES, RenderOptions};
pub use schema::violations;
pub use values::{SetKind, Values, ValuesError};
