//! `pawl etcd snapshot` and `snapshots`. An agent does the work, since the store may be unreachable from here.

use anyhow::{Result, anyhow, bail};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use pawl_agent_protocol::{Entry, Kind, Report, Request, State};
use pawl_api::Key;
use pawl_cluster::Cluster;
use pawl_etcd_cluster::agents::ask;

use super::Found;
use crate::cli::output;
use crate::cli::table::Table;

pub(super) async fn take(found: &Found) -> Result<()> {
    found.check_backed_up()?;
    let cluster = Cluster::new(found.handle.client.clone());
    let leads = |state: &State| matches!(state, State::Running { pulse: Ok(pulse), .. } if pulse.leader == pulse.id);
    let pod = find_agent(found, &cluster, leads)
        .await
        .map_err(|why| anyhow!("no member leads: {why}"))?;
    output::step(format_args!("taking a snapshot on {}", pod.name));
    let place: String = ask(&cluster, &pod, &Request::Snapshot)
        .await
        .map_err(|why| anyhow!("{}: {why}", pod.name))?;
    Ok(output::data(&format!("{}\n", output::one_line(&place)))?)
}

pub(super) async fn entries(found: &Found) -> Result<Vec<Entry>> {
    let cluster = Cluster::new(found.handle.client.clone());
    let pod = find_agent(found, &cluster, |_| true)
        .await
        .map_err(|why| anyhow!("no agent answers: {why}"))?;
    ask(&cluster, &pod, &Request::List).await.map_err(|why| anyhow!("{}: {why}", pod.name))
}

pub(super) async fn list(found: &Found) -> Result<()> {
    found.check_backed_up()?;
    let entries = entries(found).await?;
    let header = ["TIMELINE", "REVISION", "TAKEN", "SIZE", "DELTAS", "UP TO REVISION", "UP TO"];
    let mut rows = vec![header.map(str::to_owned).to_vec()];
    for run in
        entries.chunk_by(|before, next| next.kind != Kind::Full && next.timeline == before.timeline)
    {
        if let ([full @ Entry { kind: Kind::Full, .. }, deltas @ ..], Some(last)) =
            (run, run.last())
        {
            rows.push(vec![
                full.timeline.to_string(),
                full.revision.to_string(),
                format!("{:.0}", full.time),
                format!("{:.1} MiB", full.size as f64 / f64::from(1 << 20)),
                deltas.len().to_string(),
                last.revision.to_string(),
                format!("{:.0}", last.time),
            ]);
        }
    }
    if rows.len() == 1 {
        bail!("the store holds no snapshot of this shard");
    }
    Ok(output::data(&Table::default().format(&rows))?)
}

async fn find_agent(
    found: &Found,
    cluster: &Cluster,
    will_do: impl Fn(&State) -> bool,
) -> Result<Key> {
    let mut why = "see `pawl etcd status`".to_owned();
    // Ask all agents at once, since each that hangs takes ten seconds to time out.
    let asked = (0..found.status().members.len()).map(async |ordinal| {
        let pod = found.shard().part(ordinal);
        (ask(cluster, &pod, &Request::Report).await, pod)
    });
    let mut answers: FuturesUnordered<_> = asked.collect();
    while let Some((answer, pod)) = answers.next().await {
        match answer {
            Ok(Report { state, .. }) if will_do(&state) => return Ok(pod),
            Ok(_) => {}
            Err(error) => why = format!("{}: {error}", pod.name),
        }
    }
    bail!(why)
}
