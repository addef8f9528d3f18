//! `pawl etcd status`.

use anyhow::{Result, anyhow, ensure};
use kube::api::{Api, ApiResource};
use pawl_api::Key;
use pawl_api::etcd::{EtcdCluster, ShardStatus};
use pawl_api::meta::{Condition, Time};
use pawl_api::rollout::{Member, RolloutPolicy};
use pawl_controller::ConditionType;
use pawl_etcd_cluster::layout;

use crate::cli::handle::{check_name, explain};
use crate::cli::output;
use crate::cli::table::Table;

/// A label and its value. A fact without a value is not printed.
type Fact = (&'static str, Option<String>);

pub(super) async fn run(client: kube::Client, name: String) -> Result<()> {
    let key = Key::new(client.default_namespace(), name);
    [&key.namespace, &key.name].into_iter().try_for_each(|name| check_name(name))?;
    let policies = Api::<RolloutPolicy>::default_namespaced(client.clone());
    // Ignore errors: a user with access to RolloutPolicies may not be allowed to read EtcdClusters.
    if let Ok(Some(etcd)) = Api::<EtcdCluster>::default_namespaced(client).get_opt(&key.name).await
    {
        let mut pages = vec![cluster_page(&etcd)];
        for shard in layout::shards(&etcd) {
            let mut statuses = etcd.status.iter().flat_map(|it| &it.shards);
            let Some(status) = statuses.find(|it| it.name == shard.name) else { continue };
            pages.push(shard_page(status, policies.get_opt(&shard.key.name).await.ok().flatten()));
        }
        return Ok(output::data(&pages.join("\n"))?);
    }
    let found = policies.get_opt(&key.name).await;
    let policy = found
        .map_err(|error| explain(&ApiResource::erase::<RolloutPolicy>(&()), error))?
        .ok_or_else(|| anyhow!("EtcdCluster or RolloutPolicy {key} does not exist"))?;
    ensure!(policy.spec.etcd.is_some(), "RolloutPolicy {key} has no spec.etcd");
    Ok(output::data(&policy_page(&key, policy))?)
}

fn cluster_page(etcd: &EtcdCluster) -> String {
    let status = etcd.status.clone().unwrap_or_default();
    page([
        ("EtcdCluster:", Some(Key::of(etcd).to_string())),
        ready(&status.conditions),
        ("Suspended:", etcd.spec.suspend.then(|| "nothing is changed or repaired".to_owned())),
        ("Backed up:", verdict(ConditionType::BackedUp, &status.conditions)),
        ("Backup verified:", verdict(ConditionType::BackupVerified, &status.conditions)),
        ("Routed:", verdict(ConditionType::Routed, &status.conditions)),
        ("Servers:", status.etcd_servers),
        ("Overrides:", status.etcd_servers_overrides),
        ("Client Secret:", status.client_secret_name),
    ])
}

fn shard_page(shard: &ShardStatus, policy: Option<RolloutPolicy>) -> String {
    let (rollout, backup) = (
        policy.and_then(|it| it.status).unwrap_or_default(),
        shard.backup.clone().unwrap_or_default(),
    );
    let time = |time: Option<Time>| time.map(|time| time.0.to_string());
    let facts = page([
        ("Shard:", Some(format!("{}, {}", shard.name, shard.reason))),
        ("Timeline:", shard.timeline.clone()),
        ("Revision:", shard.revision.map(|revision| revision.to_string())),
        (
            "Saved:",
            backup
                .revision
                .zip(time(backup.current_at))
                .map(|(revision, at)| format!("revision {revision}, at {at}")),
        ),
        ("Full snapshot:", time(backup.full_snapshot_at)),
        ("Encrypted for:", Some(backup.encrypted_for.join(", ")).filter(|keys| !keys.is_empty())),
        ("Rollout's next:", rollout.next_step.filter(|_| rollout.update_started_at.is_some())),
        ("Rollout blocked by:", rollout.blocked_by.filter(|_| rollout.update_started_at.is_some())),
    ]);
    format!("{facts}\n{}", members(shard.members.clone()))
}

fn policy_page(key: &Key, RolloutPolicy { spec, status, .. }: RolloutPolicy) -> String {
    let (status, strategy) = (status.unwrap_or_default(), spec.update_strategy.unwrap_or_default());
    let facts = page([
        ("RolloutPolicy:", Some(key.to_string())),
        ("Target:", Some(format!("StatefulSet {}, {strategy}", spec.target_ref.name))),
        ready(&status.conditions),
        ("Revision:", status.update_revision.clone()),
        ("Alarms:", Some(status.alarms.join(", ")).filter(|alarms| !alarms.is_empty())),
        ("Claims:", ConditionType::Drifted.find(&status.conditions).map(|it| it.message.clone())),
        ("Updating since:", status.update_started_at.as_ref().map(|time| time.0.to_string())),
        ("Last update took:", status.last_update_duration.map(|took| took.to_string())),
        ("Next:", status.next_step.clone()),
        ("Blocked by:", status.blocked_by.clone()),
    ]);
    format!("{facts}\n{}", members(status.members))
}

fn verdict(kind: ConditionType, conditions: &[Condition]) -> Option<String> {
    kind.find(conditions).map(|it| format!("{}: {}", it.status, it.message))
}

fn ready(conditions: &[Condition]) -> Fact {
    let unseen = "the controller has not seen it yet. Is it running?";
    ("Ready:", verdict(ConditionType::Ready, conditions).or(Some(unseen.to_owned())))
}

fn page(facts: impl IntoIterator<Item = Fact>) -> String {
    let rows: Vec<_> =
        facts.into_iter().filter_map(|(name, value)| Some(vec![name.to_owned(), value?])).collect();
    Table::default().format(&rows)
}

fn members(members: Vec<Member>) -> String {
    let header = ["MEMBER", "ID", "ROLE", "STATE", "LAG", "VERSION", "REVISION", "MESSAGE"];
    let rows: Vec<_> = [header.map(str::to_owned).to_vec()]
        .into_iter()
        .chain(members.into_iter().map(row))
        .collect();
    Table::default().format(&rows)
}

fn row(member: Member) -> Vec<String> {
    fn cell(value: Option<impl ToString>) -> String {
        value.map_or("-".to_owned(), |value| value.to_string())
    }
    vec![
        member.name,
        cell(member.id),
        cell(member.role),
        member.state.to_string(),
        cell(member.raft_lag),
        cell(member.version),
        cell(member.revision),
        member.message.unwrap_or_default(),
    ]
}
