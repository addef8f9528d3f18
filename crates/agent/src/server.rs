//! The image's own `etcd` and `etcdutl`, as child processes.

use std::net::TcpListener;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use pawl_etcd::Client;
use rustix::process::{Pid, Signal, kill_process};
use tokio::process::{Child, Command};

use super::member::{Member, in_time, is_refusal};

/// Less than the pod's grace period.
const TIME_TO_STOP: Duration = Duration::from_secs(20);
const PRIVATE_NAME: &str = "private";
const PRIVATE_URL: &str = "http://127.0.0.1:1";

/// Dropping it kills etcd.
pub(crate) struct Server(Child);

impl Server {
    /// Always uses the cluster state `existing`, so that etcd cannot bootstrap a new cluster from an empty directory.
    pub(crate) async fn start(data: &Path, members: Option<&str>) -> Result<Self> {
        let version = bare("etcd").arg("--version").output().await.context("cannot run etcd")?;
        let mut etcd = Command::new("etcd");
        if has_only_feature_gates(&String::from_utf8_lossy(&version.stdout)) {
            etcd.env_remove("ETCD_EXPERIMENTAL_INITIAL_CORRUPT_CHECK");
            etcd.env("ETCD_FEATURE_GATES", "InitialCorruptCheck=true");
        }
        etcd.env("ETCD_DATA_DIR", data).env("ETCD_INITIAL_CLUSTER_STATE", "existing");
        etcd.envs(members.map(|members| ("ETCD_INITIAL_CLUSTER", members)));
        Self::spawn(etcd)
    }

    fn spawn(mut etcd: Command) -> Result<Self> {
        Ok(Self(etcd.stdin(Stdio::null()).kill_on_drop(true).spawn().context("cannot run etcd")?))
    }

    pub(crate) async fn exit(&mut self) -> Result<ExitStatus> {
        Ok(self.0.wait().await?)
    }

    pub(crate) async fn stop(mut self) -> Result<()> {
        if let Some(id) = self.0.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            kill_process(id, Signal::TERM)?;
        }
        if tokio::time::timeout(TIME_TO_STOP, self.0.wait()).await.is_err() {
            self.0.kill().await?;
        }
        Ok(())
    }
}

/// A private single-member etcd for replaying deltas. It runs without fsync, so its data is safe only after a stop.
pub(crate) struct ScratchEtcd {
    pub(crate) server: Server,
    pub(crate) client: Client,
    pub(crate) port: u16,
}

impl ScratchEtcd {
    /// Starts etcd on a copy of `database`, or empty.
    pub(crate) async fn start(
        member: &Member,
        data: &Path,
        database: Option<&Path>,
    ) -> Result<Self> {
        if let Some(database) = database {
            let identity =
                Identity { name: PRIVATE_NAME, peer_url: PRIVATE_URL, token: PRIVATE_NAME };
            unpack(database, data, &identity, 0).await?;
        }
        let (mut server, port) = Self::spawn(member, data, &[])?;
        let serving = once_serving(async || {
            let mut client = member.connect_to(port).await?;
            client.clear_space_alarms().await?;
            Ok(client)
        });
        let client = tokio::select! {
            exit = server.exit() => bail!("etcd did not start on the snapshot ({}); see the pod's log", exit?),
            client = serving => client?,
        };
        Ok(Self { server, client, port })
    }

    /// Runs etcd on a copy of a member's data, so that it applies the WAL. False if etcd cannot start from it.
    pub(crate) async fn apply_log(member: &Member, data: &Path) -> Result<bool> {
        let (mut server, port) = Self::spawn(member, data, &["--force-new-cluster"])?;
        let serving = once_serving(async || Ok(member.connect_to(port).await?.catch_up().await?));
        tokio::select! {
            exit = server.exit() => return exit.map(|_| false),
            // Any answer will do, even a refusal: etcd answers no client before it has applied its log.
            _ = serving => {}
        }
        server.stop().await.map(|()| true)
    }

    fn spawn(member: &Member, data: &Path, flags: &[&str]) -> Result<(Server, u16)> {
        let [port, http, peer] = free_ports()?;
        let scheme = if member.has_tls() { "https" } else { "http" };
        let mut etcd = bare("etcd");
        // With etcd's own authentication on, only the agent's certificate may write.
        let tls = ["CERT_FILE", "KEY_FILE", "TRUSTED_CA_FILE", "CLIENT_CERT_AUTH"]
            .map(|it| format!("ETCD_{it}"));
        etcd.envs(tls.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        etcd.arg("--data-dir").arg(data).args([
            format!("--name={PRIVATE_NAME}"),
            format!("--initial-cluster={PRIVATE_NAME}={PRIVATE_URL}"),
            format!("--initial-advertise-peer-urls={PRIVATE_URL}"),
            format!("--listen-peer-urls=http://127.0.0.1:{peer}"),
            format!("--listen-client-urls={scheme}://127.0.0.1:{port}"),
            format!("--advertise-client-urls={scheme}://127.0.0.1:{port}"),
            // With a port of its own for HTTP, gRPC is served directly.
            format!("--listen-client-http-urls={scheme}://127.0.0.1:{http}"),
        ]);
        etcd.args(["--log-level=fatal", "--unsafe-no-fsync", "--enable-grpc-gateway=false"]);
        etcd.args(["--heartbeat-interval=20", "--election-timeout=100", "--snapshot-count=10000"]);
        // Lift the limits: a range deletion is replayed as one deletion for each key, in one transaction.
        etcd.args([
            "--max-txn-ops=1000000000",
            "--max-request-bytes=2000000000",
            "--quota-backend-bytes=-1",
        ]);
        etcd.args(flags);
        Ok((Server::spawn(etcd)?, port))
    }
}

/// Tries until etcd answers or refuses.
async fn once_serving<T, F: Future<Output = Result<T>>>(attempt: impl Fn() -> F) -> Result<T> {
    loop {
        match in_time(attempt()).await {
            Err(error) if !is_refusal(&error) => {
                tokio::time::sleep(Duration::from_millis(50)).await
            }
            result => return result,
        }
    }
}

/// From 3.7 on, etcd ignores the experimental flags. This reads what `etcd --version` prints.
fn has_only_feature_gates(version: &str) -> bool {
    let number = version.lines().find_map(|line| line.strip_prefix("etcd Version: "));
    let mut parts = number.unwrap_or_default().split('.').map(|part| part.parse::<u32>().ok());
    (parts.next().flatten(), parts.next().flatten()) >= (Some(3), Some(7))
}

pub(crate) struct Identity<'a> {
    pub(crate) name: &'a str,
    pub(crate) peer_url: &'a str,
    pub(crate) token: &'a str,
}

/// Builds a single-member data directory from a database. A revision `bump` also invalidates all earlier watches.
pub(crate) async fn unpack(
    database: &Path,
    data: &Path,
    identity: &Identity<'_>,
    bump: i64,
) -> Result<()> {
    let Identity { name, peer_url, token } = identity;
    let mut etcdutl = bare("etcdutl");
    etcdutl
        .args(["snapshot", "restore", "--skip-hash-check", "--data-dir"])
        .args([data, database])
        .args([
            format!("--name={name}"),
            format!("--initial-cluster={name}={peer_url}"),
            format!("--initial-advertise-peer-urls={peer_url}"),
            format!("--initial-cluster-token={token}"),
        ]);
    if bump > 0 {
        etcdutl.args([&format!("--bump-revision={bump}"), "--mark-compacted"]);
    }
    let output = etcdutl.kill_on_drop(true).output().await.context("cannot run etcdutl")?;
    let said = String::from_utf8_lossy(&output.stderr);
    let cause =
        said.lines().find(|line| ["Error:", "panic:"].iter().any(|it| line.starts_with(it)));
    ensure!(
        output.status.success(),
        "etcdutl failed: {}",
        cause.unwrap_or(&output.status.to_string())
    );
    Ok(())
}

/// Checks at startup that the image's etcdutl can do a restore, so that a problem shows before one is needed.
pub(crate) async fn check_image() -> Result<()> {
    let help = bare("etcdutl").args(["snapshot", "restore", "--help"]).output().await;
    let help = help.context("the image must have etcdutl on its PATH")?.stdout;
    ensure!(
        String::from_utf8_lossy(&help).contains("--bump-revision"),
        "the image's etcdutl cannot bump a revision: use etcd 3.5.10 or later"
    );
    Ok(())
}

/// A command without the `ETCD_*` variables, which are meant for the real member.
fn bare(program: &str) -> Command {
    let mut command = Command::new(program);
    let names = std::env::vars_os().map(|(name, _)| name);
    for name in names.filter(|name| name.as_encoded_bytes().starts_with(b"ETCD_")) {
        command.env_remove(name);
    }
    command
}

fn free_ports() -> std::io::Result<[u16; 3]> {
    let bind = || TcpListener::bind("127.0.0.1:0");
    let (a, b, c) = (bind()?, bind()?, bind()?);
    Ok([a.local_addr()?.port(), b.local_addr()?.port(), c.local_addr()?.port()])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_corruption_check_is_a_feature_gate_from_3_7_on() {
        for (version, expected) in [
            ("3.5.16", false),
            ("3.6.4", false),
            ("3.7.0-rc.0", true),
            ("3.10.1", true),
            ("", false),
        ] {
            let printed = format!("etcd Version: {version}\nGit SHA: 0\n");
            assert_eq!(has_only_feature_gates(&printed), expected, "{version}");
        }
    }
}
