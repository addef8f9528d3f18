//! The agent is the first process of each etcd container. It checks the data before every start, and writes the backup.
//! It has no permissions in Kubernetes and decides nothing about the cluster: if it cannot start etcd from the data, it
//! waits for the controller's order.

mod backup;
mod control;
mod member;
mod rehearsal;
mod restore;
mod room;
mod server;
mod supervisor;
mod volume;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};

use member::Member;
use supervisor::Supervisor;

const ROOTS: &str = "/etc/ssl/certs/ca-certificates.crt";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Copy this program and the CA roots into a folder
    Install { folder: PathBuf },
    /// Run etcd, which reads its own settings from the environment
    Run {
        #[command(flatten)]
        member: Member,
        /// Where to take orders. Whoever reaches it has full power over the member
        #[arg(long, default_value_t = ([127, 0, 0, 1], pawl_agent_protocol::PORT).into())]
        control_addr: std::net::SocketAddr,
        /// Where to serve /readyz and /livez
        #[arg(long, default_value = ":2382")]
        health_addr: String,
    },
    /// Restore the backup into the volume, and say what it holds
    Rehearse {
        #[command(flatten)]
        member: Member,
    },
}

pub async fn run(command: Command) -> Result<()> {
    match command {
        Command::Install { folder } => install(&folder),
        Command::Rehearse { member } => restore::rehearse(&member).await,
        Command::Run { member, control_addr, health_addr } => {
            let listen = async |address: String| {
                pawl_base::listen(&address)
                    .await
                    .with_context(|| format!("cannot listen on {address}"))
            };
            let (supervisor, commands) = Supervisor::new(member);
            let supervisor = Arc::new(supervisor);
            let (orders, probes) =
                (listen(control_addr.to_string()).await?, listen(health_addr).await?);
            tokio::spawn(pawl_base::serve(orders, control::orders(supervisor.clone())));
            tokio::spawn(pawl_base::serve(probes, control::probes(supervisor.clone())));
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
