//! Which changes of etcd's version are safe. No I/O.

use pawl_api::etcd::EtcdClusterSpec;
use pawl_base::ReconcileError;

/// The first version whose etcdutl has `--bump-revision`.
const OLDEST: (u32, u32, u32) = (3, 5, 10);
/// The oldest version that may upgrade to 3.6. Earlier ones can leave a promoted member marked as a learner in the
/// database, which 3.6 trusts.
const LEAST_BEFORE_3_6: Version = Version { major: 3, minor: 5, patch: Some(26) };

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Version {
    major: u32,
    minor: u32,
    patch: Option<u32>,
}

impl Version {
    /// Such as `3.5`, `v3.5.16` or `3.5.16-0`.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let text = text.strip_prefix('v').unwrap_or(text).split(['-', '+', '_']).next()?;
        match text.split('.').map(|part| part.parse().ok()).collect::<Option<Vec<_>>>()?[..] {
            [major, minor] => Some(Self { major, minor, patch: None }),
            [major, minor, patch] => Some(Self { major, minor, patch: Some(patch) }),
            _ => None,
        }
    }

    pub(crate) fn of(spec: &EtcdClusterSpec) -> Result<Self, ReconcileError> {
        let image = spec.image.as_deref().unwrap_or_default();
        let name = image.split('@').next().and_then(|name| name.rsplit('/').next());
        let tag = name.and_then(|name| name.split_once(':')).map(|(_, tag)| tag);
        let version = match &spec.version {
            Some(text) => Self::parse(text)
                .ok_or(refused(format!("spec.version {text:?} is not a version such as 3.5.16"))),
            None => tag
                .and_then(Self::parse)
                .ok_or(refused(format!("the tag of {image} names no version; set spec.version"))),
        }?;
        if (version.major, version.minor, version.patch.unwrap_or(u32::MAX)) < OLDEST {
            return Err(refused(format!(
                "etcd {version} is too old: a safe restore takes 3.5.10 or later"
            )));
        }
        Ok(version)
    }

    pub(crate) fn is_of_series(self, other: Self) -> bool {
        (self.major, self.minor) == (other.major, other.minor)
    }

    /// Checks that etcd may change to this version from `settled`, the last that all members ran while healthy.
    pub(crate) fn check_step_from(self, settled: Self) -> Result<(), ReconcileError> {
        if settled < LEAST_BEFORE_3_6
            && self > LEAST_BEFORE_3_6
            && !self.is_of_series(LEAST_BEFORE_3_6)
        {
            return Err(refused(format!(
                "etcd cannot go from {settled} to {self} in one step; upgrade to {LEAST_BEFORE_3_6} or later first"
            )));
        }
        let next = Self { minor: settled.minor.saturating_add(1), patch: None, ..settled };
        if self.is_of_series(settled) || self.is_of_series(next) {
            Ok(())
        } else if self < settled {
            Err(refused(format!(
                "etcd cannot go back from {settled} to {self}; start a new EtcdCluster from an earlier backup"
            )))
        } else {
            Err(refused(format!(
                "etcd cannot go from {settled} to {self} in one step; upgrade to {next} first"
            )))
        }
    }
}

fn refused(message: String) -> ReconcileError {
    ReconcileError::stalled("VersionRefused", message)
}

impl std::fmt::Display for Version {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)?;
        self.patch.map_or(Ok(()), |patch| write!(f, ".{patch}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::layout::cluster_of;

    #[test]
    fn a_version_comes_from_the_tag_and_goes_one_minor_at_a_time() {
        for (spec, expected) in [
            ("image: 'example.com:5000/etcd:v3.5.21-0@sha256:ab'", "3.5.21"),
            ("image: 'etcd:3.6'", "3.6"),
            ("image: 'etcd:3.5.10'", "3.5.10"),
            ("image: 'etcd:3.4', version: 3.6.1", "3.6.1"),
            ("image: 'example.com:3.5/etcd'", "set spec.version"),
            ("image: 'etcd:latest'", "set spec.version"),
            ("image: 'etcd:3.5', version: new", "not a version such as 3.5.16"),
            ("image: 'etcd:3.5.9'", "takes 3.5.10 or later"),
            ("image: 'etcd:3.7.0'", "upgrade to 3.6 first"),
            ("image: 'etcd:4.0.0'", "upgrade to 3.6 first"),
        ] {
            let version = Version::of(&cluster_of(spec).spec);
            let checked = version.and_then(|it| it.check_step_from(LEAST_BEFORE_3_6).map(|()| it));
            let found = checked.map_or_else(|why| why.message, |version| version.to_string());
            assert!(found.ends_with(expected), "{spec}: {found}");
        }
        let [old, new] = ["3.5.16", "3.6.0"].map(|text| Version::parse(text).unwrap());
        assert!(old.check_step_from(new).unwrap_err().message.contains("cannot go back"));
        assert!(new.check_step_from(old).unwrap_err().message.ends_with("3.5.26 or later first"));
    }
}
