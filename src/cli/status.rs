//! `pawl status`.

use anyhow::{Result, ensure};
use pawl_api::helm::HelmRelease;
use pawl_api::meta::ConditionStatus;

use super::connect::Connection;
use super::kinds::{Handle, Kind, Named};
use super::output;
use super::table::Table;
use crate::prune::hold;
use crate::release::{Outline, chart_object};
use crate::runtime::conditions::Kind as ConditionKind;
use crate::runtime::store::generation;

pub(super) async fn run(named: Named, connection: &Connection) -> Result<()> {
    ensure!(named.kind == Kind::Release, "only a HelmRelease has a status page; try `pawl get`");
    let handle = Handle::new(connection.client().await?, &named)?;
    let release: HelmRelease = handle.get().await?.try_parse()?;
    let (status, outline) = (release.status.clone().unwrap_or_default(), Outline::of(&release));

    let mut facts = vec![["HelmRelease:".to_owned(), handle.key.to_string()]];
    facts.extend(
        chart_object(&release).map(|(kind, key)| ["Chart:".to_owned(), format!("{kind} {key}")]),
    );
    facts.push([
        "Strategy:".to_owned(),
        format!("{}, {} failed attempt(s)", outline.strategy, outline.failures),
    ]);
    let ready = ConditionKind::Ready.find(&status.conditions);
    facts.extend(ready.map(|ready| {
        [
            "Ready:".to_owned(),
            format!("{} since {}: {}", ready.status, ready.last_transition_time.0, ready.message),
        ]
    }));
    let drifted = ConditionKind::Drifted
        .find(&status.conditions)
        .filter(|it| it.status != ConditionStatus::False);
    facts.extend(drifted.map(|drifted| ["Drift:".to_owned(), drifted.message.clone()]));
    let held = ConditionKind::Held.find(&status.conditions);
    facts.extend(held.map(|held| ["Held:".to_owned(), held.message.clone()]));
    facts.push(["Next:".to_owned(), next(&release, &outline)]);
    output::data(&Table::default().format(&facts.into_iter().map(Vec::from).collect::<Vec<_>>()))?;

    let mut rows = vec![
        ["REVISION", "UPDATED", "STATUS", "ACTION", "CHART", "TESTS"].map(str::to_owned).to_vec(),
    ];
    rows.extend(status.history.iter().map(|snapshot| {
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

fn next(release: &HelmRelease, outline: &Outline) -> String {
    let conditions = release.status.as_ref().map_or(&[][..], |status| &status.conditions);
    let ready = ConditionKind::Ready
        .find(conditions)
        .filter(|ready| ready.observed_generation == generation(release));
    match (ready, ConditionKind::Stalled.find(conditions)) {
        _ if release.spec.suspend => {
            "nothing: it is suspended. `pawl resume` lifts that".to_owned()
        }
        (None, _) => "the controller has not seen this spec yet. Is it running?".to_owned(),
        (_, Some(stalled)) => format!("nothing: it is stalled. {}", stalled.message),
        _ if hold::blocking(conditions).is_some() => {
            "nothing: the change is held. `pawl approve` releases it".to_owned()
        }
        (Some(ready), _) => match (ready.status, ready.reason.as_str()) {
            (ConditionStatus::True, _) => format!(
                "a check every {}, and an upgrade when the spec, chart or values change",
                release.spec.interval
            ),
            (_, "DependencyNotReady" | "SourceNotReady" | "ValuesError") => {
                "it goes on as soon as that is resolved".to_owned()
            }
            _ if ConditionKind::Retrying.holds(conditions) => format!(
                "another attempt at {}; `pawl reconcile` brings it forward",
                outline.next_retry
            ),
            _ => match ConditionKind::Reconciling
                .find(conditions)
                .filter(|it| it.reason == "Progressing")
            {
                Some(_) if ready.status == ConditionStatus::Unknown => {
                    "it goes on when that wait ends or times out".to_owned()
                }
                Some(running) => running.message.clone(),
                None => "another try, after a pause that grows with each failure".to_owned(),
            },
        },
    }
}
