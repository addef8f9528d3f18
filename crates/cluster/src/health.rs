//! Computes an object's health from its status alone, following the kstatus conventions.

use pawl_api::helm::HealthCheck;
use pawl_base::ReconcileError;
use serde_json::Value;

use super::expression::{Error, Expression};
use super::json::{condition, items, text, why};
use super::object::group_of;
use super::strategy::is_governed;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Health {
    Current,
    InProgress(String),
    /// Waiting longer is of no use.
    Failed(String),
}

#[derive(Clone, Default)]
pub struct HealthRules {
    /// A Job is healthy once it has started.
    pub skip_jobs: bool,
    /// Kinds without a rule of their own are healthy as soon as they exist, as in Helm 3.
    pub built_in_only: bool,
    pub custom: Vec<CustomCheck>,
}

/// A user's rule for one kind, or for all kinds of a group.
#[derive(Clone)]
pub struct CustomCheck {
    pub api_version: String,
    pub kind: Option<String>,
    pub(crate) in_progress: Option<Expression>,
    pub failed: Option<Expression>,
    pub current: Expression,
}

impl CustomCheck {
    pub fn all_of(checks: &[HealthCheck]) -> Result<Vec<Self>, ReconcileError> {
        let compiled = checks.iter().enumerate().map(|(index, check)| {
            let field = |name| format!("spec.healthCheckExprs[{index}].{name}");
            Ok(Self {
                api_version: check.api_version.clone(),
                kind: check.kind.clone().filter(|kind| !kind.is_empty()),
                in_progress: Expression::of_optional(
                    &field("inProgress"),
                    check.in_progress.as_deref(),
                )?,
                failed: Expression::of_optional(&field("failed"), check.failed.as_deref())?,
                current: Expression::of_field(&field("current"), &check.current)?,
            })
        });
        compiled.collect()
    }

    /// An expression that cannot be evaluated counts as in progress, since it usually reads a status not yet written.
    fn judge(&self, live: &Value) -> Health {
        let verdicts = [
            (
                "inProgress",
                self.in_progress.as_ref(),
                Health::InProgress("its inProgress expression is true".to_owned()),
            ),
            (
                "failed",
                self.failed.as_ref(),
                Health::Failed("its failed expression is true".to_owned()),
            ),
            ("current", Some(&self.current), Health::Current),
        ];
        let verdict =
            verdicts.into_iter().find_map(|(name, expression, verdict)| {
                match expression?.holds(live) {
                    Ok(holds) => holds.then_some(verdict),
                    Err(cause @ Error::TooCostly) => {
                        Some(Health::Failed(format!("its {name} expression is refused: {cause}")))
                    }
                    Err(cause) => {
                        in_progress(format!("its {name} expression cannot be evaluated: {cause}"))
                    }
                }
            });
        lags_behind(live)
            .or(verdict)
            .unwrap_or_else(|| Health::InProgress("its current expression is false".to_owned()))
    }
}

impl HealthRules {
    pub fn judge(&self, live: &Value) -> Health {
        let kind = (group_of(text(&live["apiVersion"])), text(&live["kind"]));
        let of_group = || self.custom.iter().filter(|check| group_of(&check.api_version) == kind.0);
        let for_kind = of_group().find(|check| check.kind.as_deref() == Some(kind.1));
        if let Some(check) = for_kind.or_else(|| of_group().find(|check| check.kind.is_none())) {
            return check.judge(live);
        }
        let by_kind: fn(&Value) -> Option<Health> = match kind {
            ("apps", "Deployment") if live["spec"]["paused"] == true => return Health::Current,
            ("apps", "Deployment") => deployment,
            ("apps", "StatefulSet") => stateful_set,
            ("apps", "DaemonSet") => daemon_set,
            ("apps", "ReplicaSet") => replica_set,
            ("batch", "Job") if self.skip_jobs => started_job,
            ("batch", "Job") => completed_job,
            ("", "Pod") => pod,
            ("", "PersistentVolumeClaim") => claim,
            ("apiextensions.k8s.io", "CustomResourceDefinition") => definition,
            _ if self.built_in_only => return Health::Current,
            _ => ready_condition,
        };
        any_kind(live).or_else(|| by_kind(live)).unwrap_or(Health::Current)
    }
}

impl Health {
    /// A hook is done when its Job or Pod has ended. Other kinds are done at once.
    pub fn of_hook(live: &Value) -> Self {
        let verdict = match (
            text(&live["apiVersion"]),
            text(&live["kind"]),
            text(&live["status"]["phase"]),
        ) {
            ("batch/v1", "Job", _) => completed_job(live),
            ("v1", "Pod", "Succeeded") => None,
            ("v1", "Pod", "Failed") => Some(Self::Failed("the pod failed".to_owned())),
            ("v1", "Pod", _) => in_progress("the pod has not ended"),
            _ => None,
        };
        verdict.unwrap_or(Self::Current)
    }
}

// Each rule below returns `None` if it finds nothing wrong.

fn any_kind(live: &Value) -> Option<Health> {
    if live["metadata"]["deletionTimestamp"].is_string() {
        return in_progress("it is being deleted");
    }
    // An object that is Held needs a person's approval, so fail now instead of waiting for the timeout.
    let ready = condition(live, "Ready", "Unknown")
        .filter(|it| it["observedGeneration"] == live["metadata"]["generation"]);
    if let Some(held) = condition(live, "Held", "True")
        .filter(|held| ready.is_some_and(|it| it["reason"] == held["reason"]))
    {
        return Some(Health::Failed(why(held)));
    }
    if let Some(lagging) = lags_behind(live) {
        return Some(lagging);
    }
    let reconciling =
        condition(live, "Reconciling", "True").map(|found| Health::InProgress(why(found)));
    reconciling
        .or_else(|| condition(live, "Stalled", "True").map(|found| Health::Failed(why(found))))
}

fn lags_behind(live: &Value) -> Option<Health> {
    let generations =
        live["metadata"]["generation"].as_i64().zip(live["status"]["observedGeneration"].as_i64());
    generations.filter(|(generation, observed)| generation != observed).and_then(|_| unseen())
}

fn ready_condition(live: &Value) -> Option<Health> {
    let unready = condition(live, "Ready", "False").or_else(|| condition(live, "Ready", "Unknown"));
    unready.map(|found| Health::InProgress(why(found)))
}

fn deployment(live: &Value) -> Option<Health> {
    if let Some(stuck) = condition(live, "Progressing", "False")
        .filter(|it| it["reason"] == "ProgressDeadlineExceeded")
    {
        return Some(Health::Failed(why(stuck)));
    }
    let wanted = live["spec"]["replicas"].as_i64().unwrap_or(1);
    let has_deadline = live["spec"]["progressDeadlineSeconds"]
        .as_i64()
        .is_some_and(|limit| limit < i32::MAX.into());
    let rolled_out = condition(live, "Progressing", "True")
        .is_some_and(|it| it["reason"] == "NewReplicaSetAvailable");
    never_seen(live)
        .or_else(|| {
            short_of(
                live,
                wanted,
                &[("updatedReplicas", "updated"), ("availableReplicas", "available")],
            )
        })
        .or_else(|| surplus(live, wanted))
        .or_else(|| {
            (has_deadline && !rolled_out)
                .then(|| in_progress("the rollout is not complete"))
                .flatten()
        })
        .or_else(|| {
            condition(live, "Available", "False").map(|found| Health::InProgress(why(found)))
        })
}

fn stateful_set(live: &Value) -> Option<Health> {
    let (strategy, status) = (&live["spec"]["updateStrategy"], &live["status"]);
    let on_delete = strategy["type"] == "OnDelete";
    // With OnDelete and no RolloutPolicy, nothing will replace the pods, so there is no rollout to wait for.
    if on_delete && !is_governed(live) {
        return None;
    }
    let wanted = live["spec"]["replicas"].as_i64().unwrap_or(1);
    let partition = strategy["rollingUpdate"]["partition"].as_i64();
    // Under OnDelete, currentRevision never catches up.
    let switching =
        !on_delete && partition.is_none() && status["currentRevision"] != status["updateRevision"];
    never_seen(live)
        .or_else(|| short_of(live, wanted, &[("readyReplicas", "ready")]))
        .or_else(|| surplus(live, wanted))
        .or_else(|| {
            short_of(live, wanted - partition.unwrap_or(0), &[("updatedReplicas", "updated")])
        })
        .or_else(|| switching.then(|| in_progress("the rollout is not complete")).flatten())
}

fn daemon_set(live: &Value) -> Option<Health> {
    let counts = [("updatedNumberScheduled", "updated"), ("numberAvailable", "available")];
    never_seen(live).or_else(|| short_of(live, count(live, "desiredNumberScheduled"), &counts))
}

fn replica_set(live: &Value) -> Option<Health> {
    let wanted = live["spec"]["replicas"].as_i64().unwrap_or(1);
    short_of(live, wanted, &[("availableReplicas", "available")]).or_else(|| surplus(live, wanted))
}

fn completed_job(live: &Value) -> Option<Health> {
    match condition(live, "Complete", "True") {
        Some(_) => None,
        None => started_job(live).or_else(|| in_progress("the job has not completed")),
    }
}

fn started_job(live: &Value) -> Option<Health> {
    let waiting = live["status"]["startTime"].is_null() && live["spec"]["suspend"] != true;
    let failed = condition(live, "Failed", "True").map(|found| Health::Failed(why(found)));
    failed.or_else(|| waiting.then(|| in_progress("the job has not started")).flatten())
}

fn pod(live: &Value) -> Option<Health> {
    let is_crashing =
        |container: &Value| container["state"]["waiting"]["reason"] == "CrashLoopBackOff";
    if matches!(text(&live["status"]["phase"]), "Succeeded" | "Failed")
        || condition(live, "Ready", "True").is_some()
    {
        None
    } else if items(&live["status"]["containerStatuses"]).iter().any(is_crashing) {
        Some(Health::Failed("a container keeps crashing".to_owned()))
    } else {
        in_progress("the pod is not ready")
    }
}

fn claim(live: &Value) -> Option<Health> {
    (live["status"]["phase"] != "Bound").then(|| in_progress("the claim is not bound")).flatten()
}

fn definition(live: &Value) -> Option<Health> {
    let refused = condition(live, "NamesAccepted", "False").map(|found| Health::Failed(why(found)));
    let pending = condition(live, "Established", "True").is_none();
    refused.or_else(|| pending.then(|| in_progress("it is not established")).flatten())
}

fn never_seen(live: &Value) -> Option<Health> {
    live["status"]["observedGeneration"].is_null().then(unseen).flatten()
}

fn unseen() -> Option<Health> {
    in_progress("its controller has not seen the change yet")
}

fn short_of(live: &Value, wanted: i64, counts: &[(&str, &str)]) -> Option<Health> {
    let (field, adjective) = counts.iter().find(|(field, _)| count(live, field) < wanted)?;
    in_progress(format!("{} of {wanted} pods are {adjective}", count(live, field)))
}

fn surplus(live: &Value, wanted: i64) -> Option<Health> {
    let extra = count(live, "replicas") - wanted;
    (extra > 0).then(|| in_progress(format!("{extra} old pods are still there"))).flatten()
}

fn in_progress(reason: impl Into<String>) -> Option<Health> {
    Some(Health::InProgress(reason.into()))
}

fn count(live: &Value, field: &str) -> i64 {
    live["status"][field].as_i64().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn judges_by_the_kstatus_conventions() {
        const ROLLED_OUT: &str =
            "conditions: [{type: Progressing, status: 'True', reason: NewReplicaSetAvailable}]";
        let deployment = |status: &str| {
            format!(
                "{{apiVersion: apps/v1, kind: Deployment, metadata: {{generation: 2}}, \
                 spec: {{replicas: 2, progressDeadlineSeconds: 600}}, status: {{{status}}}}}"
            )
        };
        let counts = "observedGeneration: 2, updatedReplicas: 2, availableReplicas: 2";
        let set = |spec: &str, status: &str| {
            format!(
                "{{apiVersion: apps/v1, kind: StatefulSet, spec: {{replicas: 3, {spec}}}, status: {{{status}}}}}"
            )
        };
        let partitioned = "updateStrategy: {rollingUpdate: {partition: 2}}";
        let governed = |updated: u8| {
            let status = format!(
                "observedGeneration: 1, readyReplicas: 3, updatedReplicas: {updated}, updateRevision: b"
            );
            let note = "metadata: {annotations: {pawl.dev/original-update-strategy: '{}'}}, spec:";
            set("updateStrategy: {type: OnDelete}", &status).replace("spec:", note)
        };
        let custom = |kind: &str, status: &str| {
            format!(
                "{{apiVersion: a.test/v1, kind: A, status: {{conditions: [{{type: {kind}, status: '{status}'}}]}}}}"
            )
        };
        let job =
            |status: &str| format!("{{apiVersion: batch/v1, kind: Job, status: {{{status}}}}}");
        for (object, expected) in [
            (deployment(""), "InProgress"),
            (deployment(&format!("{counts}, replicas: 2, {ROLLED_OUT}")), "Current"),
            (deployment(&format!("{counts}, replicas: 3, {ROLLED_OUT}")), "InProgress"),
            (deployment(&format!("{counts}, replicas: 2")), "InProgress"),
            (
                deployment(&format!("{counts}, replicas: 2, {ROLLED_OUT}, observedGeneration: 1")),
                "InProgress",
            ),
            (
                deployment(
                    "conditions: [{type: Progressing, status: 'False', reason: ProgressDeadlineExceeded}]",
                ),
                "Failed",
            ),
            ("{apiVersion: apps/v1, kind: Deployment, spec: {paused: true}}".to_owned(), "Current"),
            (set("updateStrategy: {type: OnDelete}", ""), "Current"),
            (governed(2), "InProgress"),
            (governed(3), "Current"),
            (
                set(partitioned, "observedGeneration: 1, readyReplicas: 3, updatedReplicas: 1"),
                "Current",
            ),
            (set(partitioned, "observedGeneration: 1, readyReplicas: 3"), "InProgress"),
            (set("", "observedGeneration: 1, readyReplicas: 2, updatedReplicas: 3"), "InProgress"),
            (job("startTime: now"), "InProgress"),
            (job("conditions: [{type: Complete, status: 'True'}]"), "Current"),
            (job("conditions: [{type: Failed, status: 'True'}]"), "Failed"),
            (custom("Ready", "False"), "InProgress"),
            (custom("Ready", "True"), "Current"),
            (custom("Stalled", "True"), "Failed"),
            (custom("Reconciling", "True"), "InProgress"),
            ("{apiVersion: v1, kind: ConfigMap}".to_owned(), "Current"),
            (
                "{apiVersion: v1, kind: ConfigMap, metadata: {deletionTimestamp: now}}".to_owned(),
                "InProgress",
            ),
            (
                "{apiVersion: v1, kind: PersistentVolumeClaim, status: {phase: Pending}}"
                    .to_owned(),
                "InProgress",
            ),
        ] {
            let verdict =
                HealthRules::default().judge(&pawl_yaml::to_json(object.as_bytes()).unwrap());
            assert!(format!("{verdict:?}").starts_with(expected), "{object}: {verdict:?}");
        }
    }
}
