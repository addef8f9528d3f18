//! Names in a registry. Once parsed, they are safe in a URL's path and in a message.

use std::fmt;

use pawl_base::{ReconcileError, digest};
use url::Url;

pub(super) const DOCKER_HUB: &str = "registry-1.docker.io";

#[derive(Debug, PartialEq)]
pub(crate) struct Address {
    /// HOST or HOST:PORT.
    pub registry: String,
    pub repository: String,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Reference {
    Tag(String),
    Digest(String),
}

impl Address {
    pub(crate) fn parse(url: &str) -> Result<Self, ReconcileError> {
        let invalid = |why| ReconcileError::invalid_url(format!("the registry URL {why}"));
        let parts =
            url.strip_prefix("oci://").and_then(|rest| rest.trim_end_matches('/').split_once('/'));
        let (registry, repository) =
            parts.ok_or_else(|| invalid("is not of the form oci://HOST/REPOSITORY"))?;
        if !is_made_of(registry, ".-_:[]") || Url::parse(&format!("https://{registry}")).is_err() {
            return Err(invalid("has an invalid host; a login belongs in spec.secretRef"));
        }
        if repository.contains([':', '@']) {
            return Err(invalid("must have no tag or digest; those belong in spec.ref"));
        }
        let is_name = |part: &str| is_made_of(part, "._-") && !part.starts_with('.');
        if !repository.split('/').all(is_name) {
            return Err(invalid("has a repository name with more than letters, digits and ._-"));
        }
        let registry = canonical(registry);
        let library =
            if registry == DOCKER_HUB && !repository.contains('/') { "library/" } else { "" };
        Ok(Self { registry, repository: format!("{library}{repository}") })
    }

    /// From an image's name as a pod has it. Without a host, it is on Docker Hub.
    pub(crate) fn of_image(image: &str) -> Result<Self, ReconcileError> {
        let is_host = |first: &str| first.contains(['.', ':']) || first == "localhost";
        let has_host = image.split_once('/').is_some_and(|(first, _)| is_host(first));
        let hub = if has_host { "" } else { "docker.io/" };
        let parsed =
            Self::parse(&format!("oci://{hub}{image}")).ok().filter(|_| !image.ends_with('/'));
        parsed.ok_or_else(|| {
            let message = "spec.image must be [HOST/]REPOSITORY, without a scheme, a login, a tag or a digest";
            ReconcileError::stalled("ImageURLInvalid", message)
        })
    }

    /// The name under which `docker login` saves a login.
    pub(crate) fn login_server(&self) -> String {
        if self.registry == DOCKER_HUB {
            "https://index.docker.io/v1/".to_owned()
        } else {
            self.registry.clone()
        }
    }

    pub(crate) fn is_beside(&self, other: &Url) -> bool {
        self.registry == canonical(crate::download::authority(other))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "oci://{}/{}", self.registry, self.repository)
    }
}

impl Reference {
    pub(crate) fn tag(tag: &str) -> Result<Self, ReconcileError> {
        if tag.len() > 128 || tag.starts_with(['.', '-']) || !is_made_of(tag, "._-") {
            let message = format!("{tag:?} is not a tag, which has only letters, digits and ._-");
            return Err(ReconcileError::stalled("InvalidReference", message));
        }
        Ok(Self::Tag(tag.to_owned()))
    }

    pub(crate) fn digest(text: &str) -> Result<Self, ReconcileError> {
        let is_hash = |hex: &str| {
            hex.len() == 64 && hex.bytes().all(|c| matches!(c, b'0'..=b'9' | b'a'..=b'f'))
        };
        if !text.strip_prefix(digest::PREFIX).is_some_and(is_hash) {
            let message = format!("{text:?} is not a digest of the form sha256:HEX");
            return Err(ReconcileError::stalled("InvalidReference", message));
        }
        Ok(Self::Digest(text.to_owned()))
    }

    pub(crate) fn as_str(&self) -> &str {
        let (Self::Tag(text) | Self::Digest(text)) = self;
        text
    }

    /// The revision in Flux's format. `digest` is that of the manifest that this reference resolves to.
    pub(crate) fn revision(&self, digest: &str) -> String {
        match self {
            Self::Tag(tag) => format!("{tag}@{digest}"),
            Self::Digest(_) => digest.to_owned(),
        }
    }
}

/// Lowercases a registry's host, and maps Docker Hub's aliases to the host that serves its API.
pub(super) fn canonical(registry: &str) -> String {
    match registry.to_ascii_lowercase() {
        hub if hub == "docker.io" || hub == "index.docker.io" => DOCKER_HUB.to_owned(),
        other => other,
    }
}

fn is_made_of(text: &str, punctuation: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn docker_hubs_short_names_are_spelled_out() {
        let address = Address::parse("oci://docker.io/app/").unwrap();
        assert_eq!(address.to_string(), "oci://registry-1.docker.io/library/app");
    }

    proptest! {
        #[test]
        fn what_is_accepted_means_the_same_in_a_url(path in r"([ab]{1,2}|[./?#%@:\\]){1,5}", tag in r"([ab]|[./?#%]){1,2}") {
            if let (Ok(address), Ok(tag)) = (Address::parse(&format!("oci://a.test/{path}")), Reference::tag(&tag)) {
                let path = format!("/v2/{}/manifests/{}", address.repository, tag.as_str());
                let url = Url::parse(&format!("https://{}{path}", address.registry)).unwrap();
                prop_assert_eq!((url.host_str(), url.path()), (Some("a.test"), &*path));
            }
        }
    }
}
