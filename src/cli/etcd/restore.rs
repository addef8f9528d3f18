//! `pawl etcd restore`: asks the controller, and follows it.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail, ensure};
use kube::ResourceExt;
use pawl_agent_protocol::Timeline;
use pawl_agent_protocol::plan::newest_write;
use pawl_etcd_cluster::record::{RESTORE, Restore, RestoreOptions};
use pawl_etcd_cluster::{HEALTHY, RESTORE_FAILED};
use serde_json::json;

use super::{Found, Which, confirm, rehearse, snapshots};
use crate::cli::output::{Waiting, one_line, progress, success};

/// How long the controller gets to accept the request. Its current pass may be waiting for silent agents.
const TIME_TO_BE_HEARD: Duration = Duration::from_secs(60);
const TIME_TO_LIST: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    which: Which,
    /// Only rehearse: restore the backup in a pod of its own, and say what it holds
    #[arg(long, conflicts_with_all = ["from_backup", "accept_loss"])]
    verify: bool,
    /// Use no member's data
    #[arg(long)]
    from_backup: bool,
    /// Go on despite signs of writes that the backup lacks, or a pod that does not run
    #[arg(long)]
    accept_loss: bool,
    /// Do not ask for confirmation
    #[arg(short, long)]
    yes: bool,
    /// How long to follow it; a restore goes on regardless
    #[arg(long, value_name = "DURATION", default_value = "30m")]
    timeout: pawl_api::Duration,
}

pub(super) async fn run(client: kube::Client, args: Args) -> Result<()> {
    let mut found = Found::read(client, args.which).await?;
    if args.verify {
        found.check_backed_up()?;
        return rehearse::run(&found, args.timeout).await;
    }
    let before = found.status();
    let terms = RestoreOptions {
        from_backup: args.from_backup || before.reason == HEALTHY,
        accept_loss: args.accept_loss,
    };
    if terms.from_backup {
        found.check_backed_up()?;
    }
    ensure!(!found.etcd.spec.suspend, "{} is suspended", found.handle);
    let (name, source) = (
        found.shard().key,
        if terms.from_backup {
            "the backup"
        } else {
            "the most advanced member, or the backup if that is newer"
        },
    );
    progress(format_args!("{name}: {}", one_line(&before.message)));
    if found.shard().is_backed_up() {
        progress(one_line(&backup_age(&found).await));
    }
    progress(format_args!(
        "This stops all its members, and rebuilds it from {source}. The old data is set aside on each volume."
    ));
    if terms.accept_loss {
        progress("Whatever that lacks will be lost.");
    }
    confirm(args.yes)?;
    let request = Restore {
        id: jiff::Timestamp::now().to_string(),
        shard: found.shard().name.to_owned(),
        terms,
    };
    found
        .handle
        .patch(json!({ "metadata": { "annotations": { RESTORE: json!(request).to_string() } } }))
        .await?;

    let (began, mut said, waiting) = (Instant::now(), before.message, Waiting::default());
    loop {
        tokio::time::sleep(Duration::from_millis(250)).await;
        found.reread().await?;
        let status = found.status();
        if found.etcd.annotations().contains_key(RESTORE) {
            if began.elapsed() > TIME_TO_BE_HEARD {
                // Withdraw the request, so that a controller that starts much later does not act on it.
                found.handle.patch(json!({ "metadata": { "resourceVersion": found.etcd.resource_version(), "annotations": { RESTORE: null } } })).await?;
                bail!(
                    "the controller did not take the request up, so it is withdrawn. Is the controller running?"
                );
            }
        } else if status.reason == RESTORE_FAILED {
            bail!("{}", one_line(&status.message));
        } else if status.reason == HEALTHY && status.timeline != before.timeline {
            drop(waiting);
            success(format_args!(
                "{name} is restored, on timeline {}",
                status.timeline.unwrap_or_default()
            ));
            return Ok(());
        } else if status.message != said {
            waiting.show(&status.message);
            said = status.message;
        }
        ensure!(
            began.elapsed() < args.timeout.get(),
            "the restore is not done after {}, and goes on",
            args.timeout
        );
    }
}

/// Describes the backup's age from the store itself, since the status is only what the controller last saw.
async fn backup_age(found: &Found) -> String {
    let listing = tokio::time::timeout(TIME_TO_LIST, snapshots::entries(found)).await;
    let mut entries = match listing.unwrap_or_else(|_| Err(anyhow!("the store does not answer"))) {
        Ok(entries) => entries,
        Err(error) => return format!("The age of the backup is not known: {error:#}"),
    };
    let status = found.status();
    if let Some(own) = status.timeline.and_then(|text| text.parse::<Timeline>().ok()) {
        entries.retain(|entry| entry.timeline.lineage == own.lineage && entry.timeline <= own);
    }
    let Some(newest) = newest_write(&entries) else {
        return "The backup has nothing to restore.".to_owned();
    };
    let age = jiff::Timestamp::now().duration_since(newest.time).as_secs().max(0);
    let seen = status.revision.map(|seen| format!(" pawl last saw etcd at revision {seen}."));
    format!(
        "The newest write in the backup is revision {}, saved {:#} ago at {:.0}.{}",
        newest.revision,
        jiff::SignedDuration::from_secs(age),
        newest.time,
        seen.unwrap_or_default()
    )
}
