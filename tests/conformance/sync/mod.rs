//! Kustomizations, from a real Git repository.

mod applying;
pub(crate) mod building;
mod checking;
mod depending;
mod drifting;
mod generating;
mod leniency;
mod ordering;
mod pruning;
mod releases;
mod remote_bases;
mod tenants;
mod tooling;

use serde_json::json;

use crate::support::{Git, Resource, World, yaml};

pub(crate) const KIND: &str = "Kustomization";

/// A world with the GitRepository `repo`.
pub(crate) struct Site {
    pub(crate) world: World,
    pub(crate) git: Git,
}

impl std::ops::Deref for Site {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Site {
    pub(crate) fn new(files: &[(&str, &str)]) -> Self {
        Self::in_world(World::new(), files)
    }

    pub(crate) fn in_world(world: World, files: &[(&str, &str)]) -> Self {
        let git = Git::serve();
        git.commit(files);
        let spec = json!({ "url": git.url, "interval": "1h" });
        world.apply(&format!("{{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {{name: repo}}, spec: {spec}}}"));
        Self { world, git }
    }

    /// Creates or replaces a Kustomization of the folder that has its name. `spec` is merged over a minimal one.
    #[track_caller]
    pub(crate) fn sync(&self, name: &str, spec: &str) {
        self.apply(&self.kustomization(name, spec));
    }

    pub(crate) fn kustomization(&self, name: &str, spec: &str) -> String {
        let mut merged =
            yaml("{interval: 1h, prune: true, sourceRef: {kind: GitRepository, name: repo}}");
        (merged["path"], merged["targetNamespace"]) = (json!(name), json!(self.namespace));
        json_patch::merge(&mut merged, &yaml(spec));
        json!({ "apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": KIND, "metadata": { "name": name }, "spec": merged }).to_string()
    }

    /// Commits, and has the source fetch. An empty text removes the file.
    pub(crate) fn push(&self, files: &[(&str, &str)]) {
        let (removed, written): (Vec<_>, Vec<_>) =
            files.iter().partition(|(_, text)| text.is_empty());
        removed.iter().for_each(|(path, _)| _ = self.git.run(&format!("rm -q {path}")));
        self.git.commit(&written);
        self.request("GitRepository", "repo", &[]);
    }

    pub(crate) fn revision(&self) -> String {
        format!("master@sha1:{}", self.git.run("rev-parse HEAD"))
    }

    #[track_caller]
    pub(crate) fn synced(&self, name: &str) -> Resource {
        let revision = self.revision();
        self.until_object(KIND, name, |it| {
            it.is("Ready", "True") && it.status()["lastAppliedRevision"] == revision
        })
    }

    /// Waits until the newest commit has failed for this reason, and returns the message.
    #[track_caller]
    pub(crate) fn failed(&self, name: &str, reason: &str) -> String {
        let revision = self.revision();
        let failed = self.until_object(KIND, name, |it| {
            it.is("Ready", "False")
                && it.condition("Ready")["reason"] == reason
                && it.status()["lastAttemptedRevision"] == revision
        });
        failed.message("Ready").to_owned()
    }

    #[track_caller]
    pub(crate) fn checking(&self, name: &str, words: &str) {
        self.until_object(KIND, name, |it| {
            it.is("Healthy", "Unknown") && it.message("Ready").contains(words)
        });
    }
}

pub(crate) fn map(name: &str, note: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata:\n  note: {note}\n")
}

/// A ConfigMap with one of Flux's annotations, such as `prune: disabled`.
pub(crate) fn marked(name: &str, note: &str, mark: &str) -> String {
    map(name, note).replace(
        "data:\n  note",
        &format!("  annotations: {{kustomize.toolkit.fluxcd.io/{mark}}}\ndata:\n  note"),
    )
}

/// A Gate whose state is in its spec, since a Kustomization applies no status.
pub(crate) fn door(is_open: bool) -> String {
    format!(
        "{{apiVersion: pawl.test/v1, kind: Gate, metadata: {{name: door}}, spec: {{open: {is_open}}}}}"
    )
}

/// The part of a spec that waits for all objects, and for a door until it is open.
pub(crate) const AWAIT_DOORS: &str =
    "wait: true, healthCheckExprs: [{apiVersion: pawl.test/v1, kind: Gate, current: spec.open}]";

impl Site {
    /// Two Services then pass a dry run each, and the second fails for real.
    pub(crate) fn allow_one_service(&self) {
        self.apply("{apiVersion: v1, kind: ResourceQuota, metadata: {name: one}, spec: {hard: {count/services: 1}}}");
        self.until_object("ResourceQuota", "one", |quota| quota.status()["used"].is_object());
    }
}
