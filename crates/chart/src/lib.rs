//! Loads Helm charts, merges values, renders and orders manifests.
