//! The first process of each etcd container. It checks the data before every start, and keeps the backup.
//!
//! It has no rights in Kubernetes, and decides nothing about the cluster: with data that it cannot start
//! from, it waits for the controller's order.

mod backup;
mod control;
mod member;
pub(crate) mod protocol;
mod rehearsal;
mod restore;
mod room;
mod server;
pub(crate) mod settings;
mod supervisor;
mod volume;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use tokio::net::TcpListener;

pub(crate) use backup::plan::{newest_write, restores_to};
pub(crate) use backup::{
    address as store_address, delta_period, next_after, parse_schedule, schedule,
};
use member::Member;
use supervisor::Supervisor;

const ROOTS: &str = "/etc/ssl/certs/ca-certificates.crt";

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub(crate) enum Command {
    /// Copy this program and the CA roots into a folder
    Install { folder: PathBuf },
    /// Run etcd, which reads its own settings from the environment
    Run {
        #[command(flatten)]
        member: Member,
        /// Where to take orders. Whoever reaches it has full power over the member
        #[arg(long, default_value_t = ([127, 0, 0, 1], protocol::PORT).into())]
        control_addr: std::net::SocketAddr,
        /// Where to serve /readyz and /livez
        #[arg(long, default_value = "0.0.0.0:2382")]
        health_addr: String,
    },
    /// Restore the backup into the volume, and say what it holds
    Rehearse {
        #[command(flatten)]
        member: Member,
    },
}

pub(crate) async fn run(command: Command) -> Result<()> {
    match command {
        Command::Install { folder } => install(&folder),
        Command::Rehearse { member } => restore::rehearse(&member).await,
        Command::Run { member, control_addr, health_addr } => {
            let listen = async |address: String| {
                TcpListener::bind(&address)
                    .await
                    .with_context(|| format!("cannot listen on {address}"))
            };
            let (supervisor, commands) = Supervisor::new(member);
            let supervisor = Arc::new(supervisor);
            tokio::spawn(control::serve(
                supervisor.clone(),
                listen(control_addr.to_string()).await?,
            ));
            tokio::spawn(control::serve_probe(supervisor.clone(), listen(health_addr).await?));
            supervisor.run(commands).await
        }
    }
}

fn install(folder: &Path) -> Result<()> {
    for (from, name) in [(std::env::current_exe()?, "pawl"), (ROOTS.into(), "roots.crt")] {
        std::fs::copy(&from, folder.join(name))
            .with_context(|| format!("cannot copy {} into {}", from.display(), folder.display()))?;
    }
    Ok(())
}
