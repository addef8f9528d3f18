//! Which Helm release a HelmRelease stands for.

use std::fmt;

use pawl_api::Key;
use pawl_api::helm::HelmRelease;
use pawl_base::{digest, truncate};

const LONGEST_NAME: usize = 53;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub name: String,
    pub namespace: String,
    pub storage_namespace: String,
}

impl Target {
    /// The release that the spec asks for.
    pub fn wanted(release: &HelmRelease) -> Self {
        let (spec, key) = (&release.spec, Key::of(release));
        let name = match (&spec.release_name, &spec.target_namespace) {
            (Some(name), _) => name.clone(),
            (None, Some(namespace)) => format!("{namespace}-{}", key.name),
            (None, None) => key.name,
        };
        Self {
            name: shortened(name),
            namespace: spec.target_namespace.clone().unwrap_or_else(|| key.namespace.clone()),
            storage_namespace: spec.storage_namespace.clone().unwrap_or(key.namespace),
        }
    }

    /// Runs for every HelmRelease in each pass, so it first compares names, which needs no allocation.
    pub fn is_wanted_by(&self, release: &HelmRelease) -> bool {
        let name = release.spec.release_name.as_ref().or(release.metadata.name.as_ref());
        let may_be_shortened = self.name.len() == LONGEST_NAME;
        (may_be_shortened || name.is_some_and(|name| self.name.ends_with(name)))
            && Self::wanted(release) == *self
    }

    /// The release that was last acted on, if any.
    pub fn recorded(release: &HelmRelease) -> Option<Self> {
        let status = release.status.as_ref()?;
        let storage_namespace = status.storage_namespace.clone()?;
        let newest = status.history.first()?;
        Some(Self {
            name: newest.name.clone(),
            namespace: newest.namespace.clone(),
            storage_namespace,
        })
    }

    /// Helm's own rule, which keeps the name fit for a Secret's name and a label's value.
    pub fn has_valid_name(&self) -> bool {
        self.name.split('.').all(|part| {
            let is_plain =
                part.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
            is_plain && !part.is_empty() && !part.starts_with('-') && !part.ends_with('-')
        })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

fn shortened(name: String) -> String {
    if name.len() <= LONGEST_NAME {
        return name;
    }
    format!(
        "{}-{}",
        truncate(&name, 40),
        truncate(digest::hex_of(&digest::of(name.as_bytes())), 12)
    )
}
