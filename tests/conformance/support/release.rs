//! Making HelmReleases, and waiting for what becomes of them.

use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{World, eventually, keep_looking, yaml};

/// A HelmRelease or a source, as it was read.
pub(crate) struct Resource(pub(crate) Value);

/// A line of `helm history`.
#[derive(Debug, serde::Deserialize)]
pub(crate) struct Revision {
    pub(crate) revision: u32,
    pub(crate) status: String,
    pub(crate) description: String,
    pub(crate) updated: Timestamp,
}

impl Resource {
    pub(crate) fn status(&self) -> &Value {
        &self.0["status"]
    }

    /// Null if there is none.
    pub(crate) fn condition(&self, kind: &str) -> &Value {
        self.status()["conditions"]
            .as_array()
            .into_iter()
            .flatten()
            .find(|found| found["type"] == kind)
            .unwrap_or(&Value::Null)
    }

    /// Such as "False/InstallFailed"; empty if there is no such condition.
    pub(crate) fn verdict(&self, kind: &str) -> String {
        let found = self.condition(kind);
        found["status"]
            .as_str()
            .zip(found["reason"].as_str())
            .map(|(status, reason)| format!("{status}/{reason}"))
            .unwrap_or_default()
    }

    pub(crate) fn message(&self, kind: &str) -> &str {
        self.condition(kind)["message"].as_str().unwrap_or_default()
    }

    /// The condition has this status at the present generation.
    pub(crate) fn is(&self, kind: &str, status: &str) -> bool {
        let found = self.condition(kind);
        found["status"] == status && found["observedGeneration"] == self.0["metadata"]["generation"]
    }

    /// The attempt that has failed and the time of the next, as the Retrying condition states them.
    pub(crate) fn retry(&self) -> Option<(u32, Timestamp)> {
        let (attempt, due) = self
            .message("Retrying")
            .strip_prefix("attempt ")?
            .split_once(" failed; next attempt at ")?;
        Some((attempt.parse().unwrap(), due.parse().unwrap()))
    }
}

impl World {
    /// Creates or replaces a HelmRelease of the chart `objects`. `spec` is merged over a minimal one.
    #[track_caller]
    pub(crate) fn release(&self, name: &str, spec: &str) {
        self.annotated_release(name, "{}", spec);
    }

    #[track_caller]
    pub(crate) fn annotated_release(&self, name: &str, annotations: &str, spec: &str) {
        let mut release = self.manifest(name, spec);
        release["metadata"]["annotations"] = yaml(annotations);
        note_fields(&release["spec"]);
        self.try_apply(&release).unwrap();
    }

    pub(crate) fn manifest(&self, name: &str, spec: &str) -> Value {
        let mut merged = yaml(
            "{interval: 1h, chart: {spec: {chart: objects, sourceRef: {kind: HelmRepository, name: charts}}}}",
        );
        json_patch::merge(&mut merged, &yaml(spec));
        json!({ "apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease", "metadata": { "name": name }, "spec": merged })
    }

    /// Merges into a HelmRelease's spec.
    #[track_caller]
    pub(crate) fn change(&self, name: &str, spec: &str) {
        note_fields(&yaml(spec));
        self.patch("HelmRelease", name, &json!({ "spec": yaml(spec) }).to_string());
    }

    pub(crate) fn read(&self, name: &str) -> Resource {
        Resource(self.get("HelmRelease", name))
    }

    #[track_caller]
    pub(crate) fn until_object(
        &self,
        kind: &str,
        name: &str,
        holds: impl Fn(&Resource) -> bool,
    ) -> Resource {
        keep_looking(|| match Resource(self.find(kind, name).unwrap_or_default()) {
            object if holds(&object) => Ok(object),
            object => Err(format!(
                "{kind} {name}, whose status is:\n{}",
                pawl_yaml::to_string(object.status())
            )),
        })
    }

    #[track_caller]
    pub(crate) fn until(&self, name: &str, holds: impl Fn(&Resource) -> bool) -> Resource {
        self.until_object("HelmRelease", name, holds)
    }

    #[track_caller]
    pub(crate) fn ready(&self, name: &str) -> Resource {
        self.until(name, |release| {
            release.is("Ready", "True") && release.condition("Reconciling").is_null()
        })
    }

    #[track_caller]
    pub(crate) fn ready_at(&self, name: &str, revision: u32) -> Resource {
        self.until(name, |release| release.status()["history"][0]["version"] == revision);
        self.ready(name)
    }

    #[track_caller]
    pub(crate) fn stalled(&self, name: &str) -> Resource {
        self.until(name, |release| release.is("Stalled", "True"))
    }

    /// Waits for Ready=False with this reason, and returns the message.
    #[track_caller]
    pub(crate) fn unready(&self, name: &str, reason: &str) -> String {
        let release = self.until(name, |release| {
            release.is("Ready", "False") && release.condition("Ready")["reason"] == reason
        });
        release.message("Ready").to_owned()
    }

    /// Waits until the release is waiting for a retry, after at least this many attempts.
    #[track_caller]
    pub(crate) fn retrying(&self, name: &str, attempts: u32) -> Resource {
        self.until(name, |release| {
            release.is("Retrying", "True")
                && release.retry().is_some_and(|(attempt, _)| attempt >= attempts)
        })
    }

    /// Waits until Ready says that an action is waiting for something with these words in it.
    #[track_caller]
    pub(crate) fn waiting(&self, name: &str, words: &str) -> Resource {
        self.until(name, |release| {
            release.is("Ready", "Unknown") && release.message("Ready").contains(words)
        })
    }

    /// Asks for a reconciliation, with "forceAt" or "resetAt" if given, and waits until that is handled.
    #[track_caller]
    pub(crate) fn request(&self, kind: &str, name: &str, extras: &[&str]) -> Resource {
        let token = Timestamp::now().to_string();
        let annotations: serde_json::Map<_, _> = extras
            .iter()
            .chain(&["requestedAt"])
            .map(|name| (format!("reconcile.fluxcd.io/{name}"), json!(token)))
            .collect();
        self.patch(kind, name, &json!({ "metadata": { "annotations": annotations } }).to_string());
        self.until_object(kind, name, |object| {
            object.status()["lastHandledReconcileAt"] == token.as_str()
        })
    }

    /// Causes a pass that changes no input and asks for nothing, and waits for its end.
    pub(crate) fn nudge(&self, name: &str) {
        let before = self.controller.passes(name);
        self.patch(
            "HelmRelease",
            name,
            &format!("metadata: {{annotations: {{nudge: '{}'}}}}", Timestamp::now()),
        );
        eventually("another pass", || (self.controller.passes(name) > before).then_some(()));
    }

    /// By the real `helm history`.
    #[track_caller]
    pub(crate) fn revisions(&self, release: &str) -> Vec<Revision> {
        match self.run(&format!("helm history {release} -o json")) {
            ran if ran.err.contains("release: not found") => Vec::new(),
            ran => serde_json::from_str(&ran.stdout()).unwrap(),
        }
    }

    /// Such as "1 superseded, 2 deployed".
    #[track_caller]
    pub(crate) fn history(&self, release: &str) -> String {
        let revisions = self.revisions(release);
        revisions
            .iter()
            .map(|it| format!("{} {}", it.revision, it.status))
            .collect::<Vec<_>>()
            .join(", ")
    }

    /// The `note` that the chart `objects` has put into the cluster.
    #[track_caller]
    pub(crate) fn note(&self, release: &str) -> String {
        self.get("ConfigMap", release)["data"]["note"].as_str().unwrap().to_owned()
    }

    /// The reasons and messages of a HelmRelease's events, oldest first. They are sent by the end of a pass.
    pub(crate) fn events(&self, name: &str) -> Vec<(String, String)> {
        let mut events = self.list("Event");
        events.retain(|event| {
            event["involvedObject"]["kind"] == "HelmRelease"
                && event["involvedObject"]["name"] == name
        });
        events
            .iter()
            .map(|event| {
                ["reason", "message"].map(|field| event[field].as_str().unwrap().to_owned()).into()
            })
            .collect()
    }

    /// The reasons of all events about a release that has come to rest.
    pub(crate) fn reasons(&self, name: &str) -> Vec<String> {
        self.nudge(name);
        self.events(name).into_iter().map(|(reason, _)| reason).collect()
    }

    /// Waits for an event, and returns its message.
    #[track_caller]
    pub(crate) fn event(&self, name: &str, reason: &str) -> String {
        eventually(&format!("an event {reason}"), || {
            self.events(name).into_iter().rfind(|event| event.0 == reason)
        })
        .1
    }

    /// Opens a Gate, and again if a release that applies it shuts it, until that release has got somewhere.
    #[track_caller]
    pub(crate) fn open_until(&self, gate: &str, name: &str, holds: impl Fn(&Resource) -> bool) {
        self.until(name, |release| {
            self.patch("Gate", gate, &super::gate(true));
            holds(release)
        });
    }

    /// Rewrites the JSON in a release's Secret.
    pub(crate) fn edit_stored_revision(
        &self,
        release: &str,
        revision: u32,
        edit: impl FnOnce(&str) -> String,
    ) {
        let name = format!("sh.helm.release.v1.{release}.v{revision}");
        let text =
            BASE64.decode(self.get("Secret", &name)["data"]["release"].as_str().unwrap()).unwrap();
        let json = std::io::read_to_string(flate2::read::GzDecoder::new(
            &BASE64.decode(text).unwrap()[..],
        ))
        .unwrap();
        let edited = edit(&json);
        assert_ne!(edited, json);
        // Helm also reads a revision that is not compressed.
        self.patch(
            "Secret",
            &name,
            &json!({ "stringData": { "release": BASE64.encode(edited) } }).to_string(),
        );
    }

    /// Ends a hook Job that nothing runs.
    pub(crate) fn finish_job(&self, name: &str) {
        eventually("the Job", || self.find("Job", name));
        let now = format!("'{:.0}'", Timestamp::now());
        let conditions =
            "[{type: SuccessCriteriaMet, status: 'True'}, {type: Complete, status: 'True'}]";
        self.patch_status("Job", name, &format!("{{startTime: {now}, completionTime: {now}, succeeded: 1, conditions: {conditions}}}"));
    }
}

/// Lists the fields that a test sets, for tests/every_field.rs.
fn note_fields(spec: &Value) {
    fn paths(value: &Value, path: &str) -> String {
        let inner: String = match value {
            Value::Null => return String::new(),
            Value::Object(fields) => {
                fields.iter().map(|(name, field)| paths(field, &format!("{path}.{name}"))).collect()
            }
            Value::Array(items) => items.iter().map(|item| paths(item, path)).collect(),
            _ => String::new(),
        };
        format!("{path}\n{inner}")
    }
    let list = std::fs::File::options()
        .append(true)
        .create(true)
        .open(super::kubeconfig().with_file_name("fields"));
    list.unwrap().write_all(paths(spec, "spec").as_bytes()).unwrap();
}
