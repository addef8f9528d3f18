//! Drains one pod: marks it unhealthy, waits until it is not Ready, annotates the start time, and waits out the delay.

use std::time::Duration;

use http::header::HOST;
use http::{Request, StatusCode};
use http_body_util::Full;
use jiff::{SignedDuration, Timestamp};
use pawl_api::meta::ConditionStatus::False;
use pawl_api::rollout::{
    DRAIN_MARKED, DRAIN_SIGNALLED_AT, DRAIN_STARTED_AT, Drain, Fallback, MarkUnhealthy,
};
use pawl_base::with_causes;
use pawl_cluster::Cluster;
use pawl_cluster::pod::{Container, Pod};
use serde_json::json;

use super::after;

const TIME_TO_MARK: Duration = Duration::from_secs(10);
const BETWEEN_TRIES: Duration = Duration::from_secs(3);
/// Time allowed for a process to act on a signal, and for the kubelet to report a failed probe.
const SECONDS_TO_REACT: i64 = 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Mark,
    /// Repeat the request, since the pod was marked unhealthy but is Ready.
    RepeatRequest,
    RecordStart,
    WaitUntil(Timestamp),
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Progress {
    #[error("it cannot be marked unhealthy: {0}")]
    Unmarked(Failure),
    #[error("it was marked unhealthy, and has yet to fail its readiness probe")]
    StillReady,
    #[error("it drains until {0:.0}")]
    Until(Timestamp),
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("the request was answered with {0}")]
    Answered(StatusCode),
    #[error("the request failed: {0}")]
    Unanswered(String),
    #[error("no answer within {} s", TIME_TO_MARK.as_secs())]
    TooSlow,
    #[error(
        "SIGTERM was not sent, since process 1 is not the container's own under hostPID or shareProcessNamespace"
    )]
    SharedProcesses,
    #[error("cannot send SIGTERM: {0}")]
    Signal(pawl_cluster::Error),
    #[error("the pod has no container {0}")]
    NoContainer(String),
    #[error(transparent)]
    Cluster(#[from] pawl_cluster::Error),
}

impl Progress {
    pub(crate) fn end(&self) -> Option<Timestamp> {
        match self {
            Self::Until(end) => Some(*end),
            Self::Unmarked(_) | Self::StillReady => None,
        }
    }

    pub(crate) fn due(&self) -> Timestamp {
        self.end().unwrap_or_else(|| after(BETWEEN_TRIES))
    }
}

pub(crate) fn delay(settings: &Drain) -> Duration {
    Duration::from_secs(settings.graceful_shutdown_delete_delay_seconds.unwrap_or(0).into())
}

fn end(start: Timestamp, settings: &Drain) -> Timestamp {
    start.saturating_add(delay(settings)).unwrap_or(Timestamp::MAX)
}

fn container<'a>(pod: &'a Pod, settings: &'a Drain) -> &'a str {
    let port = settings.mark_unhealthy.as_ref().map(|request| request.port);
    let declares =
        |container: &&Container| container.ports.iter().any(|it| Some(it.container_port) == port);
    let found = pod.spec.containers.iter().find(declares).or(pod.spec.containers.first());
    settings.container.as_deref().or(found.map(|it| &*it.name)).unwrap_or_default()
}

fn container_id<'a>(pod: &'a Pod, container: &str) -> Option<&'a str> {
    pod.status_of(container)?.container_id.as_deref()
}

/// If the pod is still Ready this long after SIGTERM, the signal is assumed not to have been sent.
fn time_to_show(container: &Container) -> SignedDuration {
    let probe = container.readiness_probe.clone().unwrap_or_default();
    let round = probe.period_seconds.saturating_add(probe.timeout_seconds);
    let rounds = round.saturating_mul(probe.failure_threshold);
    SignedDuration::from_secs(rounds.saturating_add(SECONDS_TO_REACT))
}

/// `None` once the pod may be deleted.
pub(crate) fn decide(pod: &Pod, settings: &Drain, now: Timestamp) -> Option<Step> {
    let (name, marked) = (container(pod, settings), pod.annotation(DRAIN_MARKED));
    if delay(settings).is_zero() {
        return None;
    }
    let Some(container) = pod.container(name) else { return Some(Step::Mark) };
    // A container that has ended, has restarted or has never been Ready holds no connections.
    let started = pod.running_since(name)?;
    let time = |annotation| pod.annotation(annotation)?.parse::<Timestamp>().ok();
    let (has_restarted, is_marked) = match (marked, time(DRAIN_SIGNALLED_AT)) {
        (Some(id), _) => (container_id(pod, name) != Some(id), true),
        // pawl stopped just before or just after sending SIGTERM. The pod's readiness shows which.
        (None, Some(at)) => {
            (started > at, !pod.is_ready() || now.duration_since(at) < time_to_show(container))
        }
        (None, None) => (false, false),
    };
    let has_served = is_marked || pod.readiness_since(False).is_none_or(|since| since > started);
    let deadline = time(DRAIN_STARTED_AT).map(|start| end(start, settings));
    if has_restarted || !has_served || deadline.is_some_and(|deadline| now >= deadline) {
        return None;
    }
    Some(match settings.mark_unhealthy {
        Some(_) if !is_marked => Step::Mark,
        Some(_) if pod.is_ready() => Step::RepeatRequest,
        _ => deadline.map_or(Step::RecordStart, Step::WaitUntil),
    })
}

pub(crate) async fn carry_out(
    step: Step,
    cluster: &Cluster,
    pod: &Pod,
    settings: &Drain,
) -> Progress {
    let work = async {
        match (step, &settings.mark_unhealthy) {
            (Step::WaitUntil(end), _) => return Ok(Progress::Until(end)),
            (Step::RecordStart, _) => {
                let now = Timestamp::now();
                pod.patch_metadata(cluster, json!({ "annotations": { DRAIN_STARTED_AT: now } }))
                    .await?;
                return Ok(Progress::Until(end(now, settings)));
            }
            (Step::Mark, _) => mark(cluster, pod, settings).await?,
            // Repeat only the HTTP request: many processes exit at once on a second SIGTERM.
            (Step::RepeatRequest, Some(request)) => _ = call(cluster, pod, request).await,
            (Step::RepeatRequest, None) => {}
        }
        Ok(Progress::StillReady)
    };
    let result = tokio::time::timeout(TIME_TO_MARK, work).await;
    result.unwrap_or(Err(Failure::TooSlow)).unwrap_or_else(Progress::Unmarked)
}

async fn mark(cluster: &Cluster, pod: &Pod, settings: &Drain) -> Result<(), Failure> {
    let name = container(pod, settings);
    let request = settings.mark_unhealthy.as_ref().filter(|_| pod.container(name).is_some());
    let request = request.ok_or_else(|| Failure::NoContainer(name.to_owned()))?;
    match call(cluster, pod, request).await? {
        status if status.is_success() => {}
        StatusCode::NOT_FOUND if settings.fallback == Some(Fallback::Sigterm) => {
            terminate(cluster, pod, name).await?;
        }
        status => return Err(Failure::Answered(status)),
    }
    let id = container_id(pod, name);
    Ok(pod.patch_metadata(cluster, json!({ "annotations": { DRAIN_MARKED: id } })).await?)
}

async fn terminate(cluster: &Cluster, pod: &Pod, container: &str) -> Result<(), Failure> {
    let key = pod.key();
    if pod.spec.host_pid || pod.spec.share_process_namespace {
        return Err(Failure::SharedProcesses);
    }
    // Test with signal 0 first, so that the annotation never records a SIGTERM that could not be sent.
    cluster.exec(&key, container, &["sh", "-c", "kill -0 1"]).await.map_err(Failure::Signal)?;
    pod.patch_metadata(cluster, json!({ "annotations": { DRAIN_SIGNALLED_AT: Timestamp::now() } }))
        .await?;
    let sent = cluster.exec(&key, container, &["sh", "-c", "kill -TERM 1"]).await;
    if sent.as_ref().is_err_and(|error| matches!(error.code(), Some(400..500))) {
        pod.patch_metadata(cluster, json!({ "annotations": { DRAIN_SIGNALLED_AT: null } })).await?;
    }
    sent.map_err(Failure::Signal)
}

async fn call(
    cluster: &Cluster,
    pod: &Pod,
    settings: &MarkUnhealthy,
) -> Result<StatusCode, Failure> {
    fn unanswered(error: impl std::error::Error) -> Failure {
        Failure::Unanswered(with_causes(&error))
    }
    let request = Request::builder()
        .method(settings.method.unwrap_or_default().to_string().as_str())
        .uri(settings.path.parse::<http::uri::PathAndQuery>().map_err(unanswered)?)
        .header(HOST, format!("localhost:{}", settings.port))
        .body(Full::default())
        .map_err(unanswered)?;
    let stream = cluster.forward(&pod.key(), settings.port).await?;
    Ok(pawl_cluster::exchange(stream, request).await.map_err(unanswered)?.status())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::from_yaml;

    #[test]
    fn no_timer_runs_before_the_pod_is_marked_and_unready() {
        const HOOKED: &str =
            "{gracefulShutdownDeleteDelaySeconds: 20, markUnhealthy: {port: 1, path: /}}";
        const MARKED: &str = "pawl.dev/drain-marked: this";
        let at = |second| Timestamp::from_second(second).unwrap();
        let stamped = |second| format!("{MARKED}, pawl.dev/drain-started-at: '{}'", at(second));
        let signalled = |second| format!("pawl.dev/drain-signalled-at: '{}'", at(second));
        // The container started at 10, and it is now 50.
        for (settings, annotations, ready, expected) in [
            (HOOKED, "", ("True", 11), Some(Step::Mark)),
            (HOOKED, "", ("False", 30), Some(Step::Mark)),
            (HOOKED, "", ("False", 9), None),
            (HOOKED, MARKED, ("True", 11), Some(Step::RepeatRequest)),
            (HOOKED, MARKED, ("False", 30), Some(Step::RecordStart)),
            (HOOKED, &stamped(31), ("False", 30), Some(Step::WaitUntil(at(51)))),
            (HOOKED, &stamped(31), ("True", 40), Some(Step::RepeatRequest)),
            (HOOKED, &stamped(30), ("False", 30), None),
            (HOOKED, "pawl.dev/drain-marked: earlier", ("True", 11), None),
            (HOOKED, &signalled(21), ("True", 11), Some(Step::RepeatRequest)),
            (HOOKED, &signalled(20), ("True", 11), Some(Step::Mark)),
            (HOOKED, &signalled(20), ("False", 30), Some(Step::RecordStart)),
            (HOOKED, &signalled(9), ("True", 11), None),
            ("{gracefulShutdownDeleteDelaySeconds: 20}", "", ("True", 11), Some(Step::RecordStart)),
            (
                "{gracefulShutdownDeleteDelaySeconds: 20, container: typo}",
                "",
                ("True", 11),
                Some(Step::Mark),
            ),
            ("{markUnhealthy: {port: 1, path: /}}", "", ("True", 11), None),
        ] {
            let pod = from_yaml::<Pod>(&format!(
                "{{metadata: {{annotations: {{{annotations}}}}}, spec: {{containers: [{{name: main}}]}}, status: {{\
                 conditions: [{{type: Ready, status: '{}', lastTransitionTime: '{}'}}], \
                 containerStatuses: [{{name: main, containerID: this, state: {{running: {{startedAt: '{}'}}}}}}]}}}}",
                ready.0,
                at(ready.1),
                at(10),
            ));
            let drain = from_yaml(settings);
            assert_eq!(
                decide(&pod, &drain, at(50)),
                expected,
                "{settings} {annotations} {ready:?}"
            );
        }
    }
}
