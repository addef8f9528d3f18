//! Making sources, and looking at what they publish.

use std::collections::BTreeMap;
use std::io::Read;

use serde_json::json;

use super::{Resource, World, yaml};

impl Resource {
    /// Of a source's artifact.
    pub(crate) fn revision(&self) -> &str {
        self.status()["artifact"]["revision"].as_str().unwrap_or_default()
    }
}

impl World {
    /// Creates or replaces a source. `spec` is the inside of a YAML map; the interval is an hour.
    #[track_caller]
    pub(crate) fn source(&self, kind: &str, name: &str, spec: &str) {
        let spec = yaml(&format!("{{interval: 1h, {spec}}}"));
        let source = json!({ "apiVersion": "source.toolkit.fluxcd.io/v1", "kind": kind, "metadata": { "name": name }, "spec": spec });
        self.try_apply(&source).unwrap();
    }

    #[track_caller]
    pub(crate) fn secret(&self, name: &str, data: &[(&str, impl AsRef<[u8]>)]) {
        let encode = |value: &[u8]| k8s_openapi::ByteString(value.to_vec());
        let data: BTreeMap<_, _> =
            data.iter().map(|(key, value)| (key, encode(value.as_ref()))).collect();
        self.try_apply(&json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": name }, "data": data })).unwrap();
    }

    /// Waits until a source is Ready for its present spec.
    #[track_caller]
    pub(crate) fn fetched(&self, kind: &str, name: &str) -> Resource {
        self.until_object(kind, name, |source| source.is("Ready", "True"))
    }

    /// Waits until a source is not Ready, with these words in the message.
    #[track_caller]
    pub(crate) fn failed(&self, kind: &str, name: &str, words: &str) -> Resource {
        self.until_object(kind, name, |source| {
            source.is("Ready", "False") && source.message("Ready").contains(words)
        })
    }

    /// Downloads a source's artifact and checks its digest.
    #[track_caller]
    pub(crate) fn artifact(&self, source: &Resource) -> Vec<u8> {
        let artifact = &source.status()["artifact"];
        let (status, bytes) = self.download(artifact["url"].as_str().unwrap());
        assert_eq!((status, json!(sha256(&bytes))), (200, artifact["digest"].clone()));
        bytes
    }

    #[track_caller]
    pub(crate) fn files(&self, source: &Resource) -> BTreeMap<String, String> {
        let bytes = self.artifact(source);
        let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(&bytes[..]));
        let read = |mut entry: tar::Entry<'_, _>| {
            let mut data = Vec::new();
            entry.read_to_end(&mut data).unwrap();
            (
                entry.path().unwrap().display().to_string(),
                String::from_utf8_lossy(&data).into_owned(),
            )
        };
        archive.entries().unwrap().map(Result::unwrap).map(read).collect()
    }

    /// The paths in a source's artifact, separated by spaces.
    #[track_caller]
    pub(crate) fn paths(&self, source: &Resource) -> String {
        self.files(source).into_keys().collect::<Vec<_>>().join(" ")
    }

    /// Asserts that the text is in no log line, event or status of this kind.
    #[track_caller]
    pub(crate) fn assert_untold(&self, kind: &str, secret: &str) {
        let statuses: Vec<_> = self.list(kind).iter().map(|it| it["status"].clone()).collect();
        let told = format!("{}{}", self.controller.log(), json!([statuses, self.list("Event")]));
        assert!(!told.contains(secret), "{secret:?} is in {told}");
    }
}

pub(crate) fn sha256(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, bytes)))
}
