//! Choosing the newest version in a range.

use pawl_base::ReconcileError;
use pawl_semver::{Constraints, Version};

/// Among versions that differ only in build metadata, the last wins.
pub(crate) fn newest<T>(
    range: &Constraints,
    candidates: impl Iterator<Item = (Version, T)>,
) -> Option<T> {
    let admitted = candidates.filter(|(version, _)| range.matches(version));
    admitted.max_by(|a, b| a.0.cmp(&b.0)).map(|(_, found)| found)
}

/// A tag counts as a version only if it has all three numbers: `1.2` is a floating tag, and `2030` may be a year.
pub(crate) fn of_tag(tag: &str) -> Option<Version> {
    Version::parse_strict(tag.strip_prefix('v').unwrap_or(tag)).ok()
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
pub(crate) fn non_empty(field: &Option<String>) -> Option<&str> {
    field.as_deref().filter(|text| !text.is_empty())
}
