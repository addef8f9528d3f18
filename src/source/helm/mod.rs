//! HelmRepository and HelmChart.

mod build;
mod chart;
mod index;
mod package;
mod pieces;
mod pull;
mod repository;

pub(super) use index::Index;
pub(super) use package::load_archive;

pub(super) const LARGEST_CHART_MEBIBYTES: u64 = pawl_chart::MAX_ARCHIVE_BYTES as u64 >> 20;
