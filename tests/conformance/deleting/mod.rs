//! Deletions that are held, handed over or deferred.

mod containers;
mod data;
mod moves;
mod needs;
mod random;
mod releases;
mod renames;
mod unique;

use crate::support::{World, yaml};
use crate::sync::Site;

const PVC: &str = "PersistentVolumeClaim";
const DATA: &str = "DataWouldBeDeleted";

/// For the chart `objects`. Nothing binds it, so a release that has it must not wait.
pub(crate) const CLAIM: &str = "{apiVersion: v1, kind: PersistentVolumeClaim, \
    spec: {storageClassName: none, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}";
const MAP: &str = "{apiVersion: v1, kind: ConfigMap}";

pub(crate) fn claim(name: &str) -> String {
    with(CLAIM, &format!("metadata: {{name: {name}}}"))
}

/// Merges one YAML text over another.
pub(crate) fn with(base: &str, patch: &str) -> String {
    let mut merged = yaml(base);
    json_patch::merge(&mut merged, &yaml(patch));
    merged.to_string()
}

/// The spec of a release that has these objects, and does not wait for them.
pub(crate) fn having(objects: &str) -> String {
    let eager = "{disableWait: true}";
    format!(
        "{{install: {eager}, upgrade: {eager}, rollback: {eager}, uninstall: {eager}, values: {{objects: {{{objects}}}}}}}"
    )
}

impl World {
    /// Waits for a hold, and returns its message.
    #[track_caller]
    pub(crate) fn held(&self, kind: &str, name: &str, reason: &str) -> String {
        let is_held =
            |it: &crate::support::Resource| it.verdict("Held") == format!("True/{reason}");
        self.until_object(kind, name, is_held).message("Held").to_owned()
    }

    #[track_caller]
    fn released(&self, kind: &str, name: &str) {
        self.until_object(kind, name, |it| it.condition("Held").is_null());
    }

    /// The UID of an object whose deletion has not begun.
    #[track_caller]
    fn living(&self, kind: &str, name: &str) -> String {
        let metadata = &self.get(kind, name)["metadata"];
        assert!(metadata["deletionTimestamp"].is_null(), "{kind} {name} is being deleted");
        metadata["uid"].as_str().unwrap().to_owned()
    }

    /// As an operator would make it: `owned` is a manifest.
    fn make_owned_by(&self, kind: &str, name: &str, owned: &str) {
        let owner = self.get(kind, name);
        let (version, uid) = (&owner["apiVersion"], &owner["metadata"]["uid"]);
        let reference = format!(
            "{{apiVersion: {version}, kind: {kind}, name: {name}, uid: {uid}, controller: true}}"
        );
        self.apply(&with(owned, &format!("metadata: {{ownerReferences: [{reference}]}}")));
    }

    /// The CRD of `Db`, in a group of this world's own.
    fn crd(&self) -> (String, String) {
        let group = format!("{}.test", self.namespace);
        let version =
            "{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}";
        let manifest = format!(
            "{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {{name: dbs.{group}}}, \
              spec: {{group: {group}, scope: Namespaced, names: {{kind: Db, plural: dbs}}, versions: [{version}]}}}}"
        );
        (format!("dbs.{group}"), manifest)
    }

    #[track_caller]
    fn kubectl_apply(&self, manifest: &str) {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, yaml(manifest).to_string()).unwrap();
        crate::support::eventually("kubectl to apply it", || {
            let ran =
                self.run(&format!("kubectl apply --server-side -f {}", file.path().display()));
            (ran.code == Some(0)).then_some(())
        });
    }
}

impl Site {
    /// Syncs these folders, each with a Kustomization of its name.
    fn syncing(files: &[(&str, &str)], folders: &[&str]) -> Self {
        let site = Self::new(files);
        folders.iter().for_each(|name| site.sync(name, "{}"));
        folders.iter().for_each(|name| _ = site.synced(name));
        site
    }

    fn helm_release(&self, name: &str, spec: &str) -> String {
        self.manifest(name, spec).to_string()
    }
}
