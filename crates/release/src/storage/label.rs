//! What the name and labels of a revision's Secret say of it.

use kube::core::ObjectMeta;
use pawl_cluster::wake::Version;

use super::Status;

pub(super) const OWNER: &str = "owner=helm";
const PREFIX: &str = "sh.helm.release.v1.";

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Label {
    pub(super) version: u32,
    pub(super) status: Status,
    /// The Secret's resourceVersion.
    pub(super) resource_version: Option<Version>,
}

impl Label {
    /// `None` for a Secret that is not named as its labels say, such as a copy that someone keeps.
    pub(super) fn read(metadata: &ObjectMeta) -> Option<Self> {
        let labels = metadata.labels.as_ref()?;
        let status = serde_json::from_value(labels.get("status")?.as_str().into()).ok()?;
        let version = labels.get("version")?.parse().ok()?;
        let resource_version = metadata.resource_version.as_deref().and_then(Version::parse);
        (metadata.name == Some(secret_name(labels.get("name")?, version))).then_some(Self {
            version,
            status,
            resource_version,
        })
    }
}

pub(super) fn secret_name(release: &str, version: u32) -> String {
    format!("{PREFIX}{release}.v{version}")
}

pub(super) fn parse_secret_name(name: &str) -> Option<(&str, u32)> {
    let (release, version) = name.strip_prefix(PREFIX)?.rsplit_once(".v")?;
    Some((release, version.parse().ok()?)).filter(|it| secret_name(it.0, it.1) == name)
}
