//! Why a chart did not become objects.

use pawl_base::memory::Refused;
use pawl_cluster::{MissingField, ObjectId};

use super::manifest;

/// Its message can quote values, so it must be redacted before it is shown.
#[derive(Debug, thiserror::Error)]
pub(crate) enum RenderError {
    #[error("{}", with_position(.0))]
    Chart(#[from] pawl_chart::Error),
    #[error(transparent)]
    Memory(#[from] Refused),
    #[error(transparent)]
    Manifest(#[from] manifest::Error),
    #[error(transparent)]
    Encoding(#[from] serde_json::Error),
    #[error("{path}: {error}")]
    Crd { path: String, error: manifest::Error },
    #[error("in the output of {path}: {error}")]
    Output { path: String, error: manifest::Error },
    #[error("spec.postRenderers[{step}].kustomize.{part}[{index}]: {error}")]
    PostRenderer { step: usize, part: &'static str, index: usize, error: pawl_kustomize::Error },
    #[error("after post-rendering {path}: {error}")]
    PostRendered { path: String, error: MissingField },
    #[error(
        "{0} holds SOPS ciphertext: decrypt the values that it is made from, or annotate it with \
         `kustomize.toolkit.fluxcd.io/decrypt: disabled` if that is meant"
    )]
    Ciphertext(ObjectId),
}

impl RenderError {
    /// The part of the message that a template or one of its functions wrote.
    pub(crate) fn raised(&self) -> String {
        match self {
            Self::Chart(pawl_chart::Error::Template(error)) => error.kind().to_string(),
            Self::Chart(pawl_chart::Error::Handlebars { problem, .. }) => problem.clone(),
            _ => String::new(),
        }
    }
}

fn with_position(error: &pawl_chart::Error) -> String {
    match error {
        pawl_chart::Error::Template(error) => format!("{error:#}"),
        other => other.to_string(),
    }
}
