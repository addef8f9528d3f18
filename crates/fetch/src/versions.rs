//! Choosing the newest version in a range.

use pawl_base::ReconcileError;
use pawl_semver::{Constraints, Version};

/// The newest candidates in the range, in their order. There are several if they differ only in build metadata.
pub(crate) fn newest<T>(
    range: &Constraints,
    candidates: impl Iterator<Item = (Version, T)>,
) -> Vec<T> {
    let admitted: Vec<_> = candidates.filter(|(version, _)| range.matches(version)).collect();
    let Some(newest) = admitted.iter().map(|(version, _)| version).max().cloned() else {
        return Vec::new();
    };
    let tied = admitted.into_iter().filter(|(version, _)| version.cmp(&newest).is_eq());
    tied.map(|(_, found)| found).collect()
}

/// As in Flux, a name counts as a version only if it has three parts: `1.2` is a floating tag, and `2030` may be a year.
/// A number may begin with a zero, as in the calendar version `v2030.01.05`.
pub fn parse(name: &str) -> Option<Version> {
    Version::parse(name).ok().filter(|_| name.split('.').count() >= 3)
}

pub(crate) fn range(field: &str, text: &str) -> Result<Constraints, ReconcileError> {
    Constraints::parse(text).map_err(|_| {
        ReconcileError::stalled(
            "InvalidReference",
            format!("{field} is not a range of versions: {text:?}"),
        )
    })
}

/// Treats an empty string as unset.
pub fn non_empty(field: &Option<String>) -> Option<&str> {
    field.as_deref().filter(|text| !text.is_empty())
}
