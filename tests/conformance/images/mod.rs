//! Image automation, with the real registry and the real Git.

mod commits;
mod policies;
mod pull_requests;

use serde_json::json;

use crate::support::{Git, Registry, Resource, World, sha256, yaml};
use crate::trust::cosign::MANIFEST;

const REPOSITORY: &str = "ImageRepository";
const POLICY: &str = "ImagePolicy";
const AUTOMATION: &str = "ImageUpdateAutomation";
const SEMVER: &str = "policy: {semver: {range: '*'}}";
const LONG_AGO: &str = "2020-01-01T00:00:00Z";

/// The ImageRepository `app`, whose image has the tag 1.0.0.
struct Shop {
    world: World,
    registry: Registry,
    image: String,
}

impl std::ops::Deref for Shop {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Shop {
    fn new() -> Option<Self> {
        Self::in_world(World::new())
    }

    fn in_world(world: World) -> Option<Self> {
        let registry = Registry::start()?;
        let shop = Self { image: format!("{}/app", registry.server.address()), world, registry };
        shop.push_image("1.0.0", LONG_AGO);
        shop.scan_with("");
        Some(shop)
    }

    /// `spec` and `annotations` are the insides of YAML maps.
    fn put(&self, kind: &str, name: &str, annotations: &str, spec: &str) {
        let [annotations, spec] = [annotations, spec].map(|it| yaml(&format!("{{{it}}}")));
        let metadata = json!({ "name": name, "annotations": annotations });
        self.try_apply(&json!({ "apiVersion": "image.toolkit.fluxcd.io/v1", "kind": kind, "metadata": metadata, "spec": spec })).unwrap();
    }

    fn scan_with(&self, spec: &str) {
        self.put(
            REPOSITORY,
            "app",
            "",
            &format!("image: '{}', interval: 1h, insecure: true, {spec}", self.image),
        );
    }

    fn policy(&self, name: &str, annotations: &str, spec: &str) {
        self.put(POLICY, name, annotations, &format!("imageRepositoryRef: {{name: app}}, {spec}"));
    }

    /// An image without layers. Returns its digest.
    fn push_image(&self, tag: &str, created: &str) -> String {
        let config =
            json!({ "created": created, "architecture": "amd64", "os": "linux", "author": tag })
                .to_string();
        let (digest, begun) =
            (sha256(config.as_bytes()), self.registry.call("POST", "blobs/uploads/", "", &[]));
        let (_, location) = begun.headers.iter().find(|it| it.0 == "location").unwrap();
        let upload = format!("{}&digest={digest}", &location[location.find("/v2/").unwrap()..]);
        self.registry.call("PUT", &upload, "application/octet-stream", config.as_bytes());
        let config = json!({ "mediaType": "application/vnd.oci.image.config.v1+json", "digest": digest, "size": config.len() });
        let manifest =
            json!({ "schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": [] })
                .to_string();
        self.registry.call("PUT", &format!("manifests/{tag}"), MANIFEST, manifest.as_bytes());
        sha256(manifest.as_bytes())
    }

    fn scan(&self) -> Resource {
        self.request(REPOSITORY, "app", &[])
    }

    #[track_caller]
    fn chosen(&self, policy: &str, tag: &str) -> Resource {
        self.until_object(POLICY, policy, |it| {
            it.is("Ready", "True") && it.status()["latestRef"]["tag"] == tag
        })
    }

    /// Scans, and returns the policy `app` once it has seen the result.
    fn choice(&self) -> Resource {
        self.scan();
        self.request(POLICY, "app", &[])
    }

    /// Publishes a tag, and waits until the automation `app` has dealt with it.
    #[track_caller]
    fn ship(&self, tag: &str) -> Resource {
        self.push_image(tag, LONG_AGO);
        self.scan();
        self.delivered(tag)
    }

    #[track_caller]
    fn delivered(&self, tag: &str) -> Resource {
        self.until_object(AUTOMATION, "app", |it| {
            it.is("Ready", "True") && it.status()["observedPolicies"]["app"]["tag"] == tag
        })
    }

    /// A file whose value is marked for the policy `app`.
    fn marked(&self, tag: &str) -> String {
        format!("tag: {tag} # {{\"$imagepolicy\": \"{}:app:tag\"}}", self.namespace)
    }

    /// A repository that takes pushes, as the GitRepository `repo`, with the policy `app` and apps/a.yaml marked for it.
    fn git(&self) -> Git {
        self.git_with_tag("1.0.0")
    }

    /// `latest` is the tag that the policy is going to choose.
    fn git_with_tag(&self, latest: &str) -> Git {
        let git = Git::serve();
        for setting in ["http.receivepack", "receive.advertisePushOptions", "receive.fsckObjects"] {
            git.run(&format!("config {setting} true"));
        }
        git.run("config receive.denyCurrentBranch updateInstead");
        git.commit(&[("apps/a.yaml", &self.marked("1.0.0"))]);
        self.source("GitRepository", "repo", &format!("url: '{}'", git.url));
        self.policy("app", "", SEMVER);
        self.chosen("app", latest);
        git
    }

    /// `spec` is merged over a minimal one.
    fn automate(&self, annotations: &str, spec: &str) {
        let mut merged = yaml(
            "{interval: 1h, sourceRef: {kind: GitRepository, name: repo}, git: {commit: {author: {email: bot@pawl.test}}}}",
        );
        json_patch::merge(&mut merged, &yaml(&format!("{{{spec}}}")));
        let merged = merged.to_string();
        self.put(AUTOMATION, "app", annotations, &merged[1..merged.len() - 1]);
    }
}

impl Git {
    /// The authors of a branch's commits, the newest first.
    fn authors(&self, branch: &str) -> String {
        self.run(&format!("log --format=%al {branch}")).replace('\n', " ")
    }

    fn file_on(&self, branch: &str) -> String {
        self.run(&format!("show {branch}:apps/a.yaml"))
    }

    fn commit_on(&self, branch: &str, files: &[(&str, &str)]) {
        self.run(&format!("checkout -q {branch}"));
        self.commit(files);
        self.run("checkout -q master");
    }
}
