//! `pawl etcd`.

mod rehearse;
mod restore;
mod snapshots;
mod status;
mod tidy;

use anyhow::{Result, anyhow, ensure};
use kube::core::ApiResource;
use pawl_api::etcd::{DEFAULT_SHARD, EtcdCluster, ManagementType, ShardStatus};
use pawl_etcd_cluster::layout::{self, Shard};

use super::connect::Connection;
use super::handle::Handle;
use super::output::confirm;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub(super) enum Command {
    /// Show the members with their roles and lag, the backup, and what happens next
    #[command(after_help = "Example:\n  pawl etcd status main -n storage")]
    Status {
        /// An EtcdCluster, or else a RolloutPolicy
        name: String,
    },
    /// Take a full snapshot now, and print where it is
    #[command(after_help = "Example:\n  pawl etcd snapshot main -n storage")]
    Snapshot(Which),
    /// List the full snapshots, with the deltas after each
    #[command(after_help = "Example:\n  pawl etcd snapshots main -n storage --shard leases")]
    Snapshots(Which),
    /// Stop all members, and rebuild the shard from the newest state there is
    ///
    /// That is the most advanced member's data, or the backup if that is newer or the shard is healthy.
    /// For an earlier state, make a new EtcdCluster with spec.restoreFrom.
    #[command(
        after_help = "Examples:\n  pawl etcd restore main -n storage --verify\n  pawl etcd restore main -n storage"
    )]
    Restore(restore::Args),
    /// Delete the old data that repairs and restores have set aside on the volumes
    #[command(after_help = "Example:\n  pawl etcd tidy main -n storage")]
    Tidy {
        #[command(flatten)]
        which: Which,
        /// Do not ask for confirmation
        #[arg(short, long)]
        yes: bool,
    },
}

#[derive(clap::Args)]
pub(super) struct Which {
    /// The EtcdCluster
    name: String,
    /// One of its shards
    #[arg(long, value_name = "NAME", default_value = DEFAULT_SHARD)]
    shard: String,
}

pub(super) async fn run(command: Command, connection: &Connection) -> Result<()> {
    let client = connection.client().await?;
    match command {
        Command::Status { name } => status::run(client, name).await,
        Command::Snapshot(which) => snapshots::take(&Found::read(client, which).await?).await,
        Command::Snapshots(which) => snapshots::list(&Found::read(client, which).await?).await,
        Command::Restore(args) => restore::run(client, args).await,
        Command::Tidy { which, yes } => tidy::run(&Found::read(client, which).await?, yes).await,
    }
}

/// A shard of a cluster that pawl runs.
struct Found {
    handle: Handle,
    etcd: EtcdCluster,
    place: usize,
}

impl Found {
    async fn read(client: kube::Client, Which { name, shard }: Which) -> Result<Self> {
        let handle = Handle::of(client, ApiResource::erase::<EtcdCluster>(&()), &name)?;
        let etcd: EtcdCluster = handle.get().await?.try_parse()?;
        ensure!(etcd.spec.management_type == ManagementType::Managed, "{handle} is Unmanaged");
        let place = place_of(&shard, &etcd, &handle)?;
        Ok(Self { handle, etcd, place })
    }

    async fn reread(&mut self) -> Result<()> {
        let etcd = self.handle.get().await?.try_parse()?;
        self.place = place_of(self.shard().name, &etcd, &self.handle)?;
        self.etcd = etcd;
        Ok(())
    }

    fn shard(&self) -> Shard<'_> {
        layout::shards(&self.etcd).swap_remove(self.place)
    }

    fn status(&self) -> ShardStatus {
        // The status keeps its old order for a moment after the shards in the spec are reordered.
        let mut statuses = self.etcd.status.iter().flat_map(|status| &status.shards);
        statuses.find(|it| it.name == self.shard().name).cloned().unwrap_or_default()
    }

    fn check_backed_up(&self) -> Result<()> {
        ensure!(self.etcd.spec.backup.is_some(), "{} has no spec.backup", self.handle);
        ensure!(self.shard().is_backed_up(), "a shard on EmptyDir is not backed up");
        Ok(())
    }
}

fn place_of(shard: &str, etcd: &EtcdCluster, handle: &Handle) -> Result<usize> {
    let names: Vec<_> = layout::shards(etcd).iter().map(|shard| shard.name).collect();
    let place = names.iter().position(|name| *name == shard);
    place.ok_or_else(|| anyhow!("{handle} has no shard {shard:?}, only {}", names.join(", ")))
}
