//! Bounds on what a chart may ask for. Charts are untrusted, and one process serves them all.

use std::sync::Arc;

use pawl_gotemplate::{Budget, Limits, Quota};

/// The size of a packed chart.
pub const MAX_ARCHIVE_BYTES: usize = 50 << 20;
/// As in Helm, but shared with packed subcharts.
pub(crate) const MAX_UNPACKED_BYTES: u64 = 100 << 20;
/// As in Helm.
pub(crate) const MAX_FILE_BYTES: u64 = 5 << 20;
pub(crate) const MAX_FILES: usize = 20_000;
pub(crate) const MAX_PATH_BYTES: usize = 1024;
pub(crate) const MAX_SUBCHART_DEPTH: usize = 16;
/// Aliases can multiply a few subcharts into many.
pub(crate) const MAX_SUBCHARTS: usize = 1000;
pub(crate) const MAX_ALIASED_BYTES: usize = 64 << 20;
pub(crate) const MAX_PARSED_BYTES: usize = 256 << 20;
pub(crate) const MAX_NAME_BYTES: usize = 250;
pub(crate) const MAX_YAML_NODES: usize = 500_000;
pub(crate) const MAX_DOCUMENTS: usize = 100_000;
pub(crate) const MAX_DOCUMENT_BYTES: usize = 16 << 20;
pub(crate) const MAX_TEMPLATES: usize = 50_000;
pub(crate) const MAX_REMOTE_SCHEMAS: usize = 64;

/// A limit that a chart is past.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Limit {
    /// The packed size.
    #[error("the chart archive is larger than the limit of {} MiB", MAX_ARCHIVE_BYTES >> 20)]
    ArchiveSize,
    /// The size of all files.
    #[error("the unpacked chart is larger than the limit of {} MiB", MAX_UNPACKED_BYTES >> 20)]
    UnpackedSize,
    /// The size of the named file.
    #[error("{0} is larger than the limit of {mib} MiB for a file", mib = MAX_FILE_BYTES >> 20)]
    FileSize(String),
    /// The number of files and folders.
    #[error("the chart has more than the limit of {MAX_FILES} files")]
    FileCount,
    /// The length of a file's path.
    #[error("a path in the chart is longer than the limit of {MAX_PATH_BYTES} bytes")]
    PathLength,
    /// How deeply subcharts nest.
    #[error("subcharts are nested deeper than the limit of {MAX_SUBCHART_DEPTH} levels")]
    SubchartDepth,
    /// The number of subcharts, counting each alias.
    #[error("the chart has more than the limit of {MAX_SUBCHARTS} subcharts")]
    SubchartCount,
    /// The metadata and lists of files that aliases copy.
    #[error("aliases copy more than the limit of {} MiB of subcharts", MAX_ALIASED_BYTES >> 20)]
    AliasedSize,
    /// The size of the parsed templates, counting each alias of a subchart.
    #[error("the parsed templates are larger than the limit of {} MiB", MAX_PARSED_BYTES >> 20)]
    ParsedSize,
    /// The number of values in a values file, or in all such files of a chart and its subcharts.
    #[error("there are more than the limit of {MAX_YAML_NODES} values")]
    ValueCount,
    /// The work of handing values down to subcharts.
    #[error("merging the values {0}")]
    Merging(String),
    /// The number of rendered documents.
    #[error("the chart renders more than the limit of {MAX_DOCUMENTS} documents")]
    DocumentCount,
    /// The size of a document that the named template renders.
    #[error("{0} renders a document larger than the limit of {mib} MiB", mib = MAX_DOCUMENT_BYTES >> 20)]
    DocumentSize(String),
    /// The number of templates, counting each alias of a subchart.
    #[error("the chart has more than the limit of {MAX_TEMPLATES} templates")]
    TemplateCount,
    /// The number of documents that a schema refers to.
    #[error("a values schema refers to more than the limit of {MAX_REMOTE_SCHEMAS} documents")]
    RemoteSchemas,
    /// What a [`Quota`] allows.
    #[error("the chart was refused memory by its host")]
    Quota,
}

/// The quota of a load or a render, if it shares its process with others.
#[derive(Clone, Default)]
pub(crate) struct Share(pub(crate) Option<Arc<dyn Quota>>);

impl Share {
    pub(crate) fn budget(&self) -> Budget {
        Budget::new(Limits::default()).within(self.0.clone())
    }

    pub(crate) fn ask(&self, question: impl FnOnce(&dyn Quota) -> bool) -> Result<(), Limit> {
        if self.0.as_deref().is_none_or(question) { Ok(()) } else { Err(Limit::Quota) }
    }
}
