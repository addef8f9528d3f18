//! `pawl status`.

use anyhow::Result;
use kube::core::DynamicObject;
use pawl_api::helm::HelmRelease;
use pawl_api::meta::{Condition, ConditionStatus, generation};
use pawl_api::source::ExternalArtifact;
use pawl_cluster::{Cluster, Object, ObjectId};
use pawl_controller::{ConditionType, blocking_hold, change_control};
use pawl_release::{RetrySummary, chart_object};
use serde_json::json;

use super::connect::Connection;
use super::handle::{self, Handle, Named};
use super::table::Table;
use super::{cause, output};

pub(super) async fn run(named: Named, connection: &Connection) -> Result<()> {
    let handle = Handle::new(connection.client().await?, &named)?;
    let object = handle.get().await?;
    let release = named
        .kind
        .is::<HelmRelease>()
        .then(|| object.clone().try_parse::<HelmRelease>())
        .transpose()?;
    let conditions = handle::conditions(&object);

    let mut facts = vec![(handle.resource.kind.as_str(), handle.key.to_string())];
    if let Some(release) = &release {
        let RetrySummary { strategy, failures, .. } = RetrySummary::of(release);
        facts.extend(chart_object(release).map(|(kind, key)| ("Chart", format!("{kind} {key}"))));
        facts.push(("Strategy", format!("{strategy}, {failures} failed attempt(s)")));
    }
    let status = &object.data["status"];
    let id = ObjectId::new(&handle.resource.api_version, &handle.resource.kind, handle.key.clone());
    facts.extend(
        cause::source(&id, &object.data)
            .filter(|_| release.is_none())
            .map(|it| ("Source", format!("{} {}", it.kind, it.key()))),
    );
    let applied =
        status["lastAppliedRevision"].as_str().or(status["artifact"]["revision"].as_str());
    facts.extend(applied.map(|it| ("Revision", it.to_owned())));
    let attempted = status["lastAttemptedRevision"]
        .as_str()
        .filter(|it| release.is_none() && Some(*it) != applied);
    facts.extend(attempted.map(|it| ("Attempted", it.to_owned())));
    let ready = ConditionType::Ready.find(&conditions);
    facts.extend(ready.map(|it| {
        ("Ready", format!("{} since {}: {}", it.status, it.last_transition_time.0, it.message))
    }));
    for (label, kind) in [("Drift", ConditionType::Drifted), ("Held", ConditionType::Held)] {
        let found = kind.find(&conditions).filter(|it| it.status != ConditionStatus::False);
        facts.extend(found.map(|it| (label, it.message.clone())));
    }
    if ready.is_some_and(|it| it.status != ConditionStatus::True)
        && blocking_hold(&conditions).is_none()
    {
        let whole = Object::new(json!(object))?;
        let steps = match cause::trace(
            &Cluster::new(handle.client.clone()),
            (whole.id.clone(), whole.into_body()),
        )
        .await
        {
            Ok(steps) => Vec::from_iter(steps.into_iter().map(|(id, why)| format!("{id}: {why}"))),
            Err(error) => vec![format!("it cannot be followed further: {error:#}")],
        };
        facts.extend(steps.into_iter().map(|step| ("Because", step)));
    }
    if !named.kind.is::<ExternalArtifact>() {
        facts.push(("Next", next(&object, &conditions, release.as_ref())));
    }
    let rows = facts.into_iter().map(|(label, text)| vec![format!("{label}:"), text]);
    output::data(&Table::default().format(&rows.collect::<Vec<_>>()))?;
    release.as_ref().map_or(Ok(()), print_history)
}

fn print_history(release: &HelmRelease) -> Result<()> {
    let mut rows = vec![
        ["REVISION", "UPDATED", "STATUS", "ACTION", "CHART", "TESTS"].map(str::to_owned).to_vec(),
    ];
    rows.extend(release.status.iter().flat_map(|status| &status.history).map(|snapshot| {
        let tests =
            snapshot.test_hooks.iter().flatten().map(|(name, test)| {
                format!("{name}: {}", test.phase.as_deref().unwrap_or("not run"))
            });
        vec![
            snapshot.version.to_string(),
            snapshot.last_deployed.0.to_string(),
            snapshot.status.clone(),
            snapshot.action.clone().unwrap_or_else(|| "-".to_owned()),
            format!("{}@{}", snapshot.chart_name, snapshot.chart_version),
            tests.collect::<Vec<_>>().join(", "),
        ]
    }));
    if rows.len() > 1 {
        output::data(&format!("\n{}", Table::default().format(&rows)))?;
    }
    Ok(())
}

fn next(object: &DynamicObject, conditions: &[Condition], release: Option<&HelmRelease>) -> String {
    let ready = ConditionType::Ready
        .find(conditions)
        .filter(|ready| ready.observed_generation == generation(object));
    let running =
        ConditionType::Reconciling.find(conditions).filter(|it| it.reason == "Progressing");
    let Some(ready) = ready.filter(|_| !handle::is_suspended(object)) else {
        return match (handle::is_suspended(object), handle::as_static(object)) {
            (true, _) => "nothing: it is suspended. `pawl resume` lifts that".to_owned(),
            (_, Some(what)) => format!("nothing: {what} needs no reconciliation"),
            _ => "the controller has not seen this spec yet. Is it running?".to_owned(),
        };
    };
    if let Some(stalled) = ConditionType::Stalled.find(conditions) {
        return format!("nothing: it is stalled. {}", stalled.message);
    }
    match (ready.status, release, running) {
        _ if blocking_hold(conditions).is_some_and(change_control::ends_by_itself) => {
            "the change goes ahead in its window, or after `pawl approve`".to_owned()
        }
        _ if blocking_hold(conditions).is_some() => {
            "nothing: the change is held. `pawl approve` releases it".to_owned()
        }
        (ConditionStatus::True, Some(release), _) => format!(
            "a check every {}, and an upgrade when the spec, chart or values change",
            release.spec.interval
        ),
        (ConditionStatus::True, None, _) => match object.data["spec"]["interval"].as_str() {
            Some(interval) => format!("a check every {interval}, and when the spec changes"),
            None => "regular checks, and one when the spec changes".to_owned(),
        },
        _ if matches!(&*ready.reason, "DependencyNotReady" | "SourceNotReady" | "ValuesError") => {
            "it goes on as soon as that is resolved".to_owned()
        }
        (_, Some(release), _) if ConditionType::Retrying.is_true(conditions) => format!(
            "another attempt at {}; `pawl reconcile` brings it forward",
            RetrySummary::of(release).next_retry
        ),
        (ConditionStatus::Unknown, _, Some(_)) => {
            "it goes on when that wait ends or times out".to_owned()
        }
        (_, _, Some(running)) => running.message.clone(),
        (_, Some(_), None) => "another try, after a pause that grows with each failure".to_owned(),
        (_, None, None) => "another try, after a pause or when the cause changes".to_owned(),
    }
}
