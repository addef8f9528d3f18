//! This member's identity, and the connection to its etcd.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use pawl_agent_protocol::settings::Settings;
use pawl_agent_protocol::{EtcdStatus, Peer};
use pawl_base::tls::Identity;
use pawl_etcd::{Client, Tls};
use tokio::net::TcpStream;

use super::volume::Volume;

const TIME_TO_ANSWER: Duration = Duration::from_secs(4);

#[derive(Clone, clap::Args)]
pub struct Member {
    /// The folder that holds the data, and any that was set aside
    #[arg(long)]
    volume: PathBuf,
    /// The file that names the stores
    #[arg(long)]
    settings: PathBuf,
    /// Whose data this is. Data with another owner is left alone
    #[arg(long)]
    pub(crate) owner: String,
    /// A folder with the agent's tls.crt and tls.key
    #[arg(long)]
    client_tls: Option<PathBuf>,
    /// Data of an earlier timeline than this is never started
    #[arg(long, env = "PAWL_LEAST_TIMELINE", default_value = "0")]
    pub(crate) least_timeline: u32,
    #[arg(long, env = "ETCD_NAME")]
    pub(crate) name: String,
    #[arg(long, env = "ETCD_INITIAL_ADVERTISE_PEER_URLS")]
    pub(crate) peer_url: String,
    #[arg(long, env = "ETCD_LISTEN_CLIENT_URLS")]
    client_url: url::Url,
}

impl Member {
    pub(crate) fn volume(&self) -> Volume {
        Volume::new(self.volume.clone(), format!("{}/{}", self.owner, self.name))
    }

    pub(crate) fn has_tls(&self) -> bool {
        self.client_tls.is_some()
    }

    pub(crate) fn settings(&self) -> Result<Settings> {
        let file = self.settings.display();
        let text = std::fs::read(&self.settings).with_context(|| format!("cannot read {file}"))?;
        // The parser's error can quote a key.
        serde_json::from_slice(&text)
            .map_err(|error| anyhow!("{file} is wrong at column {}", error.column()))
    }

    pub(crate) async fn connect(&self) -> Result<Client> {
        self.connect_to(self.client_url.port().context("etcd's client URL has no port")?).await
    }

    /// Reads the TLS files on each call, since they are renewed in place.
    pub(crate) async fn connect_to(&self, port: u16) -> Result<Client> {
        let tls = self.client_tls.as_ref().map(|folder| {
            let read = |name| {
                std::fs::read(folder.join(name))
                    .with_context(|| format!("cannot read the client's {name}"))
            };
            anyhow::Ok(Tls {
                authority: None,
                identity: Some(Identity { certificate: read("tls.crt")?, key: read("tls.key")? }),
            })
        });
        let stream =
            TcpStream::connect(("127.0.0.1", port)).await.context("etcd does not listen")?;
        stream.set_nodelay(true)?;
        Ok(Client::connect(stream, tls.transpose()?.as_ref(), None).await?)
    }

    pub(crate) async fn pulse(&self) -> Result<EtcdStatus> {
        match self.ask_for_pulse().await {
            Err(error) if is_refusal(&error) => {
                Ok(EtcdStatus { refusal: Some(format!("{error:#}")), ..EtcdStatus::default() })
            }
            pulse => pulse,
        }
    }

    async fn ask_for_pulse(&self) -> Result<EtcdStatus> {
        let (mut client, mut status) = in_time(async {
            let mut client = self.connect().await?;
            let status = client.status().await?;
            Ok((client, status))
        })
        .await?;
        let mut members = Vec::new();
        if status.leader != 0 && !status.is_learner {
            let backed_by_quorum = in_time(async {
                client.catch_up().await?;
                // After the linearizable read, the revision is at least as high as any that a client has seen.
                status = client.status().await?;
                Ok(client.members().await?)
            });
            members = match backed_by_quorum.await {
                Err(error) if is_refusal(&error) => return Err(error),
                members => members.unwrap_or_default(),
            };
        }
        let peers = members.into_iter().map(|member| Peer {
            id: member.id,
            url: member.peer_urls.join(","),
            is_learner: member.is_learner,
        });
        Ok(EtcdStatus {
            id: status.header.member_id,
            leader: status.leader,
            revision: status.header.revision,
            committed_index: status.committed_index,
            applied_index: status.applied_index,
            size: status.size,
            size_in_use: status.size_in_use,
            alarms: status.alarms().map(str::to_owned).collect(),
            version: status.version,
            peers: peers.collect(),
            refusal: None,
        })
    }
}

/// Whether etcd rejected the credentials, so that retrying will not help.
pub(crate) fn is_refusal(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(pawl_etcd::Error::is_about_credentials)
}

/// Adds a timeout, since an etcd that starts without quorum accepts connections but never answers.
pub(crate) async fn in_time<T>(call: impl Future<Output = Result<T>>) -> Result<T> {
    let answer = tokio::time::timeout(TIME_TO_ANSWER, call).await;
    answer.map_err(|_| anyhow!("no answer from etcd within {} s", TIME_TO_ANSWER.as_secs()))?
}
