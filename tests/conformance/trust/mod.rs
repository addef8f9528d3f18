//! Signatures, key services and cloud identities.

pub(crate) mod aws;
mod azure;
mod azurite;
mod charts;
mod commits;
pub(crate) mod cosign;
mod gcp;
mod identities;
mod keyless;
mod sigstore;
mod stand_in;
mod vault;

use serde_json::{Value, json};

use crate::support::http::{Response, basic};
use crate::support::{Bench, Registry, Resource, World, assert_contains, yaml};
use crate::sync::Site;

const GIT: &str = "GitRepository";
const OCI: &str = "OCIRepository";
const MISSING: &str = "the signature is missing";
const OTHER_KEY: &str = "was made by another key";
const OTHER_CONTENT: &str = "is for other content";
const SECRET: &str =
    "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData: {password: hunter2}\n";

impl World {
    /// Asks for a fetch, and asserts that the signature is refused with these words. Returns the revision still on offer.
    #[track_caller]
    fn refuses(&self, kind: &str, name: &str, words: &[&str]) -> String {
        let source = self.request(kind, name, &[]);
        assert!(
            source.is("Ready", "False") && source.is("SourceVerified", "False"),
            "{}",
            source.status()
        );
        assert_contains(source.message("SourceVerified"), words);
        source.revision().to_owned()
    }

    /// Asks for a fetch, and asserts that this signer is accepted.
    #[track_caller]
    fn accepts(&self, kind: &str, name: &str, signer: &str) -> Resource {
        let source = self.request(kind, name, &[]);
        assert!(
            source.is("Ready", "True") && source.is("SourceVerified", "True"),
            "{}",
            source.status()
        );
        assert_contains(source.message("SourceVerified"), &[signer]);
        source
    }

    /// `annotations` is the inside of a YAML map.
    fn account(&self, name: &str, annotations: &str) {
        let metadata = json!({ "name": name, "annotations": yaml(&format!("{{{annotations}}}")) });
        self.try_apply(
            &json!({ "apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata }),
        )
        .unwrap();
    }

    pub(crate) fn config_map(&self, name: &str, data: Value) {
        self.try_apply(&json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": name }, "data": data })).unwrap();
    }

    /// How Kubernetes names one of this namespace's ServiceAccounts.
    fn subject(&self, account: &str) -> String {
        format!("system:serviceaccount:{}:{account}", self.namespace)
    }
}

impl Site {
    /// Asserts that the Kustomization `app` has applied [`SECRET`], and told nobody what is in it.
    #[track_caller]
    fn has_decrypted(&self) {
        self.synced("app");
        assert_eq!(self.get("Secret", "s")["data"], yaml("password: aHVudGVyMg=="));
        self.assert_untold("Kustomization", "hunter2");
        self.delete("Secret", "s");
    }
}

impl Bench {
    /// [`SECRET`], encrypted by the real sops. `before` may set variables.
    fn sops(&self, before: &str, flags: &str) -> String {
        self.write("s.yaml", SECRET);
        self.run(&format!(
            "{before} sops --encrypt --encrypted-regex '^stringData$' {flags} s.yaml"
        ))
    }
}

impl Registry {
    /// From now on, pulling takes this USER:PASSWORD.
    fn require(&self, login: &str) {
        let expected = basic(login);
        self.server.intercept(move |request, usual| match request.header("authorization") {
            Some(found) if found == expected => usual(request),
            _ => challenge(),
        });
    }
}

fn challenge() -> Response {
    Response::bare(401).with("www-authenticate", "Basic realm=\"test\"")
}

fn start(flags: impl IntoIterator<Item = String>) -> World {
    let flags = Vec::from_iter(flags);
    World::with_flags(&Vec::from_iter(flags.iter().map(String::as_str)))
}
