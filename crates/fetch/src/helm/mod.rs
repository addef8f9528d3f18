//! Helm repositories, and the charts that are pulled from them or packaged from files.

pub mod build;
mod index;
mod package;
mod pieces;
pub mod pull;
mod repository;

pub use index::{Entry, Index};
pub use package::load_archive;
pub use repository::IndexStore;

pub const LARGEST_CHART_MEBIBYTES: u64 = pawl_chart::MAX_ARCHIVE_BYTES as u64 >> 20;
