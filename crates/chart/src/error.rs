//! Why a chart cannot be loaded or rendered.

use std::path::PathBuf;

/// A chart that cannot be loaded or rendered.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file or folder cannot be read.
    #[error("cannot read {}: {cause}", path.display())]
    Read {
        /// What was being read.
        path: PathBuf,
        /// What the system said.
        cause: std::io::Error,
    },
    /// The bytes are not a gzipped tar archive.
    #[error("not a valid chart archive: {0}")]
    Archive(std::io::Error),
    /// A file of the chart breaks a rule.
    #[error("{path}: {problem}")]
    File {
        /// The file, within the chart.
        path: String,
        /// The rule that it breaks.
        problem: String,
    },
    /// The named file of an archive is a link, which [`Chart::from_archive`](crate::Chart::from_archive) reads as empty.
    #[error("{0} is a link")]
    Link(String),
    /// A subchart cannot be loaded.
    #[error("in charts/{name}: {cause}")]
    Subchart {
        /// Its folder or archive.
        name: String,
        /// What is wrong with it.
        cause: Box<Error>,
    },
    /// The chart is past a limit.
    #[error(transparent)]
    Limit(#[from] crate::Limit),
    /// Only application charts make releases.
    #[error("{0} is a library chart, which is not installable")]
    Library(String),
    /// Dependencies are declared but not included.
    #[error(
        "found in Chart.yaml, but missing in charts/: {}; run `helm dependency build`",
        .0.join(", ")
    )]
    MissingDependencies(Vec<String>),
    /// The release name is one that Helm refuses.
    #[error(
        "invalid release name {0:?}: it must be a lower-case DNS name of at most 53 characters"
    )]
    ReleaseName(String),
    /// The text is not a version of Kubernetes.
    #[error("invalid Kubernetes version {0:?}: expected one like v1.34.3")]
    KubeVersion(String),
    /// The chart does not support the cluster.
    #[error(
        "chart requires kubeVersion: {required} which is incompatible with Kubernetes {actual}"
    )]
    Incompatible {
        /// The chart's range.
        required: String,
        /// The cluster's version.
        actual: String,
    },
    /// The values under a subchart's name are not a map.
    #[error("the values for the subchart {0} must be a map")]
    SubchartValues(String),
    /// `values.schema.json` cannot be used.
    #[error("cannot use the values.schema.json of {chart}: {problem}")]
    Schema {
        /// The chart that has the schema.
        chart: String,
        /// What is wrong with it.
        problem: String,
    },
    /// A document that a schema refers to cannot be fetched. Trying again may help.
    #[error("cannot fetch {url} for the values.schema.json of {chart}: {problem}")]
    RemoteSchema {
        /// The chart that has the schema.
        chart: String,
        /// The document.
        url: String,
        /// What the host said.
        problem: String,
    },
    /// The values break a schema. Each line names a chart, a path and a rule, but no value.
    #[error("the values do not meet the chart's schema:\n- {}", .0.join("\n- "))]
    Violations(Vec<String>),
    /// A Go template cannot be parsed or run.
    #[error(transparent)]
    Template(#[from] pawl_gotemplate::Error),
    /// A Handlebars template cannot be parsed or run.
    #[error("{path}:{line}:{column}: {problem}")]
    Handlebars {
        /// The template.
        path: String,
        /// Counted from 1.
        line: usize,
        /// Counted from 1.
        column: usize,
        /// What went wrong.
        problem: String,
    },
    /// A template's output is not a manifest.
    #[error("YAML parse error in the output of {path}: {problem}")]
    Manifest {
        /// The template.
        path: String,
        /// What is wrong with its output.
        problem: String,
    },
}

impl Error {
    pub(crate) fn file(path: &str, problem: impl ToString) -> Self {
        Self::File { path: path.to_owned(), problem: problem.to_string() }
    }
}
