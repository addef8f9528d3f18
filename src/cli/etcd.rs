//! `pawl etcd`.

use anyhow::{Result, anyhow, ensure};
use kube::api::{Api, ApiResource};
use pawl_api::rollout::{Member, RolloutPolicy};

use super::connect::Connection;
use super::kinds::{check_name, explain};
use super::output;
use super::table::Table;
use crate::runtime::Key;
use crate::runtime::conditions::Kind;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Show the members with their roles and lag, the rollout's next step, and what blocks it
    #[command(after_help = "Example:\n  pawl etcd status etcd -n storage")]
    Status {
        /// The RolloutPolicy
        name: String,
    },
}

pub(super) async fn run(Command::Status { name }: Command, connection: &Connection) -> Result<()> {
    let client = connection.client().await?;
    let key = Key::new(client.default_namespace(), name);
    [&key.namespace, &key.name].into_iter().try_for_each(|name| check_name(name))?;
    let found = Api::<RolloutPolicy>::default_namespaced(client).get_opt(&key.name).await;
    let policy = found
        .map_err(|error| explain(&ApiResource::erase::<RolloutPolicy>(&()), error))?
        .ok_or_else(|| anyhow!("RolloutPolicy {key} does not exist"))?;
    ensure!(policy.spec.etcd.is_some(), "RolloutPolicy {key} has no spec.etcd");
    Ok(output::data(&page(&key, policy))?)
}

fn page(key: &Key, RolloutPolicy { spec, status, .. }: RolloutPolicy) -> String {
    let status = status.unwrap_or_default();
    let ready =
        Kind::Ready.find(&status.conditions).map(|it| format!("{}: {}", it.status, it.message));
    let facts = [
        ("RolloutPolicy:", Some(key.to_string())),
        (
            "Target:",
            Some(format!(
                "StatefulSet {}, {}",
                spec.target_ref.name,
                spec.update_strategy.unwrap_or_default()
            )),
        ),
        ("Ready:", ready.or(Some("the controller has not seen it yet. Is it running?".to_owned()))),
        ("Revision:", status.update_revision.clone()),
        ("Alarms:", Some(status.alarms.join(", ")).filter(|alarms| !alarms.is_empty())),
        ("Claims:", Kind::Drifted.find(&status.conditions).map(|it| it.message.clone())),
        ("Updating since:", status.update_started_at.as_ref().map(|time| time.0.to_string())),
        ("Last update took:", status.last_update_duration.map(|took| took.to_string())),
        ("Next:", status.next_step.clone()),
        ("Blocked by:", status.blocked_by.clone()),
    ];
    let facts: Vec<_> =
        facts.into_iter().filter_map(|(name, value)| Some(vec![name.to_owned(), value?])).collect();
    let header = ["MEMBER", "ID", "ROLE", "STATE", "LAG", "VERSION", "REVISION", "MESSAGE"];
    let rows: Vec<_> = [header.map(str::to_owned).to_vec()]
        .into_iter()
        .chain(status.members.into_iter().map(row))
        .collect();
    format!("{}\n{}", Table::default().format(&facts), Table::default().format(&rows))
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
