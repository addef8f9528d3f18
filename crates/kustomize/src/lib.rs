//! Patches and image overrides, as kustomize applies them. An object that is deleted becomes null,
//! so that the others keep their positions.

mod images;
mod merge;
mod patch;
mod selector;

pub use images::Image;
pub use patch::Patch;
pub use selector::{Matcher, Selector};

/// A patch, selector or image override that cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The patch is not YAML.
    #[error("the patch is not valid YAML: {0}")]
    Yaml(#[from] pawl_yaml::Error),
    /// The patch is YAML, but no patch.
    #[error("the patch is neither an object nor a list of JSON patch operations")]
    NotAPatch,
    /// A JSON patch names no object itself.
    #[error("a JSON patch needs a target")]
    NeedsTarget,
    /// A target could mean any of the documents.
    #[error("a patch with a target must be one document")]
    SeveralDocuments,
    /// A patch without a target names an object that is not there.
    #[error("the patch is for {0}, and there is not exactly one such object")]
    NoMatch(String),
    /// A JSON patch does not fit an object.
    #[error("cannot patch {object}: {problem}")]
    Operation {
        /// Its kind and name.
        object: String,
        /// What did not fit.
        problem: String,
    },
    /// `$patch` has a value that kustomize does not know.
    #[error("$patch must be merge, replace or delete")]
    Directive,
    /// A name or a selector's field is not a regular expression.
    #[error("{0:?} is not a regular expression")]
    Pattern(String),
    /// A label or annotation selector cannot be read.
    #[error("{0:?} is not a label selector")]
    Labels(String),
}

fn text(value: &serde_json::Value) -> &str {
    value.as_str().unwrap_or_default()
}
