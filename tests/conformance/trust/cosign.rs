//! Artifacts that the real cosign 2 and 3 have signed with keys.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use super::{MISSING, OCI, OTHER_CONTENT, OTHER_KEY};
use crate::support::http::{Request, Response};
use crate::support::{Bench, Registry, World, assert_contains, sha256};

pub(crate) const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
pub(super) const INDEX: &str = "application/vnd.oci.image.index.v1+json";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Format {
    /// cosign 2's.
    Tag,
    /// cosign 3's.
    Bundle,
}

impl Format {
    pub(crate) const ALL: [Self; 2] = [Self::Tag, Self::Bundle];

    /// Where the signatures are in a registry that has no referrers API.
    pub(super) fn tag(self, digest: &str) -> String {
        digest.replace(':', "-") + if self == Self::Tag { ".sig" } else { "" }
    }
}

/// With the keys `good` and `other`.
pub(crate) struct Cosign(pub(super) Bench);

impl Cosign {
    pub(crate) fn new(world: &World) -> Self {
        let bench = Bench::new();
        bench.run("for key in good other; do cosign generate-key-pair --output-key-prefix $key; done; cosign trusted-root create --out root.json");
        world.secret("keys", &[("good.pub", bench.read("good.pub"))]);
        Self(bench)
    }

    pub(crate) fn sign(&self, format: Format, key: &str, registry: &Registry, image: &str) {
        let program = match format {
            Format::Tag => "$PAWL_TEST_COSIGN_2 sign",
            Format::Bundle => "cosign sign --use-signing-config=false --trusted-root root.json",
        };
        self.0.run(&format!(
            "{program} --yes --tlog-upload=false --allow-http-registry --key {key}.key {}/{image}",
            registry.address()
        ));
    }
}

impl Registry {
    /// A request about the repository `app`.
    pub(crate) fn call(&self, method: &str, path: &str, kind: &str, body: &[u8]) -> Response {
        let path = if path.starts_with('/') { path.to_owned() } else { format!("/v2/app/{path}") };
        let mut request = Request::new(method, &path, body);
        request.headers = vec![
            ("content-type".into(), kind.into()),
            ("accept".into(), format!("{MANIFEST}, {INDEX}")),
        ];
        let response = request.send(self.address()).unwrap();
        assert!(
            response.status < 300,
            "{method} {path}: {}",
            String::from_utf8_lossy(&response.body)
        );
        response
    }

    /// Gives one manifest the signatures of another.
    fn copy_signatures(&self, format: Format, from: &str, to: &str) {
        let manifest = self.call("GET", &format!("manifests/{}", format.tag(from)), "", &[]).body;
        let kind = if format == Format::Tag { MANIFEST } else { INDEX };
        self.call("PUT", &format!("manifests/{}", format.tag(to)), kind, &manifest);
    }
}

pub(super) fn follow(world: &World, registry: &Registry, verify: &str) {
    world.source(
        OCI,
        "app",
        &format!(
            "url: '{}', insecure: true, verify: {{provider: cosign, {verify}}}",
            registry.url("app")
        ),
    );
}

const BY_KEY: &str = "secretRef: {name: keys}";

#[test]
fn unsigned_wrongly_signed_and_altered_artifacts_are_refused_in_both_formats() {
    let Some(registry) = Registry::start() else { return };
    let world = World::new();
    let cosign = Cosign::new(&world);
    for format in Format::ALL {
        let push =
            |text: &str| registry.push_files("latest", &[("a", &format!("{text} {format:?}"))]);
        let good = push("good");
        cosign.sign(format, "good", &registry, &format!("app@{good}"));
        follow(&world, &registry, BY_KEY);
        let revision = world.accepts(OCI, "app", "the key good.pub").revision().to_owned();
        assert_eq!(revision, format!("latest@{good}"));

        let altered = push("altered");
        assert_eq!(world.refuses(OCI, "app", &[MISSING, &altered]), revision);
        registry.copy_signatures(format, &good, &altered);
        assert_eq!(world.refuses(OCI, "app", &[OTHER_CONTENT]), revision);
        let next = push("next");
        cosign.sign(format, "other", &registry, &format!("app@{next}"));
        assert_eq!(world.refuses(OCI, "app", &[OTHER_KEY]), revision);
        world.secret(
            "keys",
            &[("good.pub", cosign.0.read("good.pub")), ("note", format!("{format:?}"))],
        );
        assert_eq!(world.refuses(OCI, "app", &[OTHER_KEY]), revision);
        cosign.sign(format, "good", &registry, &format!("app@{next}"));
        assert_eq!(
            world.files(&world.accepts(OCI, "app", "good.pub"))["a"],
            format!("next {format:?}")
        );
    }
    // As an editor on Windows saves it.
    world.secret(
        "keys",
        &[("Other.PUB", format!("\u{FEFF}{}", cosign.0.read("other.pub").replace('\n', "\r\n")))],
    );
    world.until_object(OCI, "app", |it| it.message("SourceVerified").contains("the key Other.PUB"));
    world.secret("keys", &[("cosign.pub", cosign.0.read("good.key"))]);
    assert_eq!(world.refuses(OCI, "app", &["no public key in PEM under cosign.pub"]), "");
}

#[test]
fn a_tag_that_moves_during_the_pull_never_brings_other_content_than_was_checked() {
    let Some(registry) = Registry::start() else { return };
    let world = World::new();
    let cosign = Cosign::new(&world);
    let [signed, unsigned] = ["signed", "unsigned"].map(|it| registry.push_files(it, &[("a", it)]));
    for format in Format::ALL {
        cosign.sign(format, "good", &registry, &format!("app@{signed}"));
    }
    for (name, order) in [("away", [&signed, &unsigned]), ("back", [&unsigned, &signed])] {
        // The tag moves when its first manifest has been fetched, and the registry always claims the signed digest.
        let (order, claimed, has_moved) =
            (order.map(String::clone), signed.clone(), AtomicBool::new(false));
        registry.server.intercept(move |request, usual| {
            if !request.path.ends_with("/manifests/latest") {
                return usual(request);
            }
            let digest =
                &order[usize::from(has_moved.fetch_or(request.method == "GET", Ordering::Relaxed))];
            let path = format!("/v2/app/manifests/{digest}");
            usual(&Request { path, ..request.clone() }).with("docker-content-digest", &claimed)
        });
        world.source(
            OCI,
            name,
            &format!(
                "url: '{}', insecure: true, verify: {{provider: cosign, {BY_KEY}}}",
                registry.url("app")
            ),
        );
        let source = world.fetched(OCI, name);
        assert_eq!(
            (source.revision(), &*world.files(&source)["a"]),
            (&*format!("latest@{signed}"), "signed")
        );
    }
    let refusals = world.list("Event").into_iter().filter(|it| it["reason"] == "VerificationError");
    assert_eq!(Vec::from_iter(refusals.map(|it| it["involvedObject"]["name"].clone())), ["back"]);
}

#[test]
fn a_bundle_is_found_through_the_referrers_api_behind_other_referrers() {
    let Some(registry) = Registry::start() else { return };
    let world = World::new();
    let (cosign, digest) = (Cosign::new(&world), registry.push_files("latest", &[("a", "one")]));
    cosign.sign(Format::Bundle, "good", &registry, &format!("app@{digest}"));
    // This registry lacks the API, so the index that cosign wrote instead is served there, as the specification has it.
    let tag = Format::Bundle.tag(&digest);
    let mut index: Value =
        serde_json::from_slice(&registry.call("GET", &format!("manifests/{tag}"), "", &[]).body)
            .unwrap();
    index["manifests"][0]["artifactType"] = "application/vnd.dev.sigstore.bundle.v0.3+json".into();
    let others = json!({ "manifests": [
        { "mediaType": MANIFEST, "digest": sha256(b"a bill of materials"), "size": 1, "artifactType": "application/spdx+json" },
        { "mediaType": MANIFEST, "digest": sha256(b"deleted"), "size": 1 },
    ] });
    let referrers = format!("/v2/app/referrers/{digest}");
    registry.server.intercept(move |request, usual| match &*request.query {
        _ if request.path.ends_with(&tag) => Response::bare(404),
        _ if request.path != referrers => usual(request),
        "page=2" => Response::ok(index.to_string()),
        _ => Response::ok(others.to_string())
            .with("link", &format!("<{referrers}?page=2>; rel=\"next\"")),
    });
    follow(&world, &registry, BY_KEY);
    world.accepts(OCI, "app", "good.pub");

    // A registry that fails at bundles does not hide a signature of the older format.
    let next = registry.push_files("latest", &[("a", "two")]);
    registry.server.intercept(|request, usual| {
        match request.path.contains("/sha256-") && !request.path.ends_with(".sig") {
            true => Response::bare(403),
            false => usual(request),
        }
    });
    assert_contains(world.request(OCI, "app", &[]).message("Ready"), &["403 Forbidden"]);
    cosign.sign(Format::Tag, "good", &registry, &format!("app@{next}"));
    world.accepts(OCI, "app", &next);
}
