//! Reading YAML. Kustomize reads manifests with go-yaml v3, and its own settings with v2.

mod manifest;
mod settings;

pub(crate) use manifest::{check_identity, documents, objects};
pub(crate) use settings::{At, Dialect, Place, settings};

/// The offsets at which the lines of a text end.
struct Lines(Vec<usize>);

impl Lines {
    fn of(bytes: &[u8]) -> Result<Self, pawl_yaml::Error> {
        let text = pawl_yaml::decode_text(bytes)?;
        Ok(Self(text.match_indices('\n').map(|(offset, _)| offset).collect()))
    }

    fn find(&self, node: pawl_yaml::Node<'_>) -> Option<usize> {
        node.offset().map(|offset| self.0.partition_point(|&end| end < offset) + 1)
    }
}

/// Whether an item that may be a path is a manifest instead.
pub(crate) fn is_inline(item: &str) -> bool {
    item.trim().contains('\n') || item.starts_with('{')
}
