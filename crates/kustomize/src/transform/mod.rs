//! The steps that change objects, other than patches.

mod embedded;
pub(crate) mod images;
pub(crate) mod labels;
pub(crate) mod names;
pub(crate) mod namespace;
mod path;
pub(crate) mod references;
pub(crate) mod replacement;
pub(crate) mod replicas;
pub(crate) mod vars;
