//! The metrics that are read off each shard's status at each scrape.

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use pawl_api::Key;
use pawl_api::etcd::{EtcdCluster, RehearsalResult, ShardStatus};
use pawl_api::meta::Time;
use pawl_api::rollout::MemberState;
use pawl_controller::Store;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;

use super::rehearsals::{RehearsalState, rehearsal_state};

type Reading = fn(&EtcdCluster, &ShardStatus) -> Option<i64>;

const GAUGES: [(&str, &str, Reading); 6] = [
    (
        "pawl_etcd_unhealthy_members",
        "Members that do not answer a linearizable read",
        |_, shard| {
            shard
                .members
                .iter()
                .filter(|member| member.state != MemberState::Healthy)
                .count()
                .try_into()
                .ok()
        },
    ),
    ("pawl_etcd_backup_failing", "Whether the backup falls behind", |_, shard| {
        Some(shard.backup.as_ref()?.failure.is_some().into())
    }),
    (
        "pawl_etcd_backup_age_seconds",
        "Since the store was last seen to have all that etcd had",
        |_, shard| age(&shard.backup.as_ref()?.current_at),
    ),
    ("pawl_etcd_full_snapshot_age_seconds", "Since the newest full snapshot", |_, shard| {
        age(&shard.backup.as_ref()?.full_snapshot_at)
    }),
    (
        "pawl_etcd_rehearsal_failed",
        "Whether the last rehearsal of a restore failed",
        |etcd, shard| {
            let found = rehearsals(etcd, shard)?;
            Some(
                matches!(found, RehearsalState::Ended { result: RehearsalResult::Failed, .. })
                    .into(),
            )
        },
    ),
    (
        "pawl_etcd_rehearsal_missed",
        "Whether the last rehearsal was skipped, or one is overdue",
        |etcd, shard| {
            let found = rehearsals(etcd, shard)?;
            let is_skipped =
                matches!(found, RehearsalState::Ended { result: RehearsalResult::Skipped, .. });
            Some((is_skipped || matches!(found, RehearsalState::Overdue { .. })).into())
        },
    ),
];

fn rehearsals<'a>(etcd: &EtcdCluster, shard: &'a ShardStatus) -> Option<RehearsalState<'a>> {
    let (spec, status) = (etcd.spec.backup.as_ref()?, shard.backup.as_ref()?);
    Some(rehearsal_state(
        spec,
        Some(status),
        etcd.metadata.creation_timestamp.as_ref()?.0,
        Timestamp::now(),
    ))
}

fn age(time: &Option<Time>) -> Option<i64> {
    Some(Timestamp::now().duration_since(time.as_ref()?.0).as_secs())
}

pub(crate) struct ShardMetrics(pub(crate) Arc<Store<EtcdCluster>>);

impl fmt::Debug for ShardMetrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ShardMetrics")
    }
}

impl Collector for ShardMetrics {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let clusters = self.0.filter(|it| self.0.is_ours(it));
        for (name, help, read) in GAUGES {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for (etcd, status) in
                clusters.iter().filter_map(|etcd| Some((&**etcd, etcd.status.as_ref()?)))
            {
                let key = Key::of(etcd);
                for (shard, value) in
                    status.shards.iter().filter_map(|shard| Some((shard, read(etcd, shard)?)))
                {
                    let labels = [
                        ("name", &*key.name),
                        ("namespace", &key.namespace),
                        ("shard", &shard.name),
                    ];
                    family.encode_family(&labels)?.encode_gauge(&value)?;
                }
            }
        }
        Ok(())
    }
}
