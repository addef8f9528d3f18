//! Asks each pod's etcd how it is doing.

use std::collections::HashMap;
use std::time::Duration;

use pawl_api::Key;
use pawl_api::helm::ValuesKind;
use pawl_api::meta::LocalRef;
use pawl_base::Data;
use pawl_cluster::Cluster;
use pawl_cluster::pod::Pod;
use pawl_etcd::{Client, Login, Member, Status, Tls};
use tokio::time::timeout;

use super::endpoint::{Account, Entry, Origin, Security, Server};

/// Covers the port-forward, TLS and the login, on a node that may be busy.
const TIME_TO_ANSWER: Duration = Duration::from_secs(15);

/// Open connections, by the pod's UID.
#[derive(Default)]
pub(crate) struct Sessions(HashMap<String, Session>);

struct Session {
    settings: ConnectionSettings,
    client: Client,
}

#[derive(Clone, PartialEq)]
struct ConnectionSettings {
    port: u16,
    tls: Option<Tls>,
    login: Option<Login>,
}

#[derive(Clone, Default)]
pub(crate) struct Answer {
    pub(crate) status: Option<Status>,
    /// etcd's member list. Empty unless the pod is a healthy voter.
    pub(crate) members: Vec<Member>,
    pub(crate) failure: Option<ProbeError>,
}

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum ProbeError {
    #[error("{0}")]
    Credentials(String),
    #[error("{0}")]
    NotEtcd(String),
    /// The API server denied the port-forward or the read of the credentials.
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    Unwell(String),
}

impl From<pawl_etcd::Error> for ProbeError {
    fn from(error: pawl_etcd::Error) -> Self {
        match error {
            pawl_etcd::Error::NotEtcd(_) => Self::NotEtcd(error.to_string()),
            _ if error.is_about_credentials() => Self::Credentials(error.to_string()),
            _ => Self::Unwell(error.to_string()),
        }
    }
}

impl From<pawl_cluster::Error> for ProbeError {
    fn from(error: pawl_cluster::Error) -> Self {
        match error.code() {
            Some(403) => Self::Forbidden(error.to_string()),
            _ => Self::Unwell(error.to_string()),
        }
    }
}

impl Sessions {
    /// Probes all pods concurrently. The answers are keyed by the pod's UID.
    pub(crate) async fn survey(
        &mut self,
        cluster: &Cluster,
        servers: Vec<(&Pod, Server<'_>)>,
    ) -> HashMap<String, Answer> {
        let (mut kept, mut asked) = (std::mem::take(&mut self.0), Vec::new());
        let mut reader = Reader { cluster, read: HashMap::new() };
        for (pod, server) in servers {
            let settings = reader.settings(&pod.key(), &server).await;
            asked.push(probe(cluster, pod, settings, kept.remove(pod.uid())));
        }
        let mut answers = HashMap::new();
        for (uid, answer, session) in futures::future::join_all(asked).await {
            self.0.extend(session.map(|session| (uid.clone(), session)));
            answers.insert(uid, answer);
        }
        answers
    }

    pub(crate) async fn move_leader(&mut self, leader: &Pod, to: u64) -> Result<(), ProbeError> {
        let session = self.0.get_mut(leader.uid()).ok_or_else(silence)?;
        Ok(timeout(TIME_TO_ANSWER, session.client.move_leader(to))
            .await
            .map_err(|_| silence())??)
    }
}

fn silence() -> ProbeError {
    ProbeError::Unwell(format!("no answer from etcd within {} s", TIME_TO_ANSWER.as_secs()))
}

async fn probe(
    cluster: &Cluster,
    pod: &Pod,
    settings: Result<ConnectionSettings, ProbeError>,
    kept: Option<Session>,
) -> (String, Answer, Option<Session>) {
    let mut answer = Answer::default();
    let attempt = async {
        let settings = settings?;
        // A kept connection or its token may have expired, so on failure connect again before blaming the member.
        if let Some(mut kept) = kept.filter(|kept| kept.settings == settings)
            && ask(&mut kept.client, &mut answer).await.is_ok()
        {
            return Ok(kept);
        }
        let stream = cluster.forward(&pod.key(), settings.port).await?;
        let mut client =
            Client::connect(stream, settings.tls.as_ref(), settings.login.clone()).await?;
        ask(&mut client, &mut answer).await.map(|()| Session { settings, client })
    };
    let result = timeout(TIME_TO_ANSWER, attempt).await.unwrap_or_else(|_| Err(silence()));
    answer.failure = result.as_ref().err().cloned();
    (pod.uid().to_owned(), answer, result.ok())
}

/// Fills in `answer` as it goes, so that a partial result survives an error.
async fn ask(client: &mut Client, answer: &mut Answer) -> Result<(), ProbeError> {
    let status = answer.status.insert(client.status().await?);
    if status.leader == 0 {
        return Err(ProbeError::Unwell("it knows of no leader".to_owned()));
    }
    // A learner rejects both calls.
    if !status.is_learner {
        client.catch_up().await?;
        answer.members = client.members().await?;
    }
    Ok(())
}

/// Reads each Secret and ConfigMap once.
struct Reader<'a> {
    cluster: &'a Cluster,
    read: HashMap<(ValuesKind, Key), Data>,
}

impl Reader<'_> {
    async fn settings(
        &mut self,
        pod: &Key,
        server: &Server<'_>,
    ) -> Result<ConnectionSettings, ProbeError> {
        let entry = |secret: &LocalRef, key: &str| {
            Origin::Entry(Entry {
                kind: ValuesKind::Secret,
                name: secret.name.clone(),
                key: key.to_owned(),
            })
        };
        let tls = match server.security() {
            Security::Plain => None,
            Security::Tls { authority, identity } => {
                Some(self.tls(pod, authority, identity).await?)
            }
            Security::TlsFrom(secret) => {
                let identity = (entry(&secret, "tls.crt"), entry(&secret, "tls.key"));
                let identity = self.find(pod, &identity.0).await?.map(|_| identity);
                Some(self.tls(pod, Some(entry(&secret, "ca.crt")), identity).await?)
            }
        };
        let (user, password) = match server.account() {
            Account::Anonymous => {
                return Ok(ConnectionSettings { port: server.port(), tls, login: None });
            }
            Account::Root(password) => (None, password),
            Account::From(secret) => {
                (self.find(pod, &entry(&secret, "username")).await?, entry(&secret, "password"))
            }
        };
        let line =
            |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).trim_end_matches('\n').to_owned();
        let (user, password) =
            (user.map_or("root".to_owned(), line), line(self.get(pod, &password).await?));
        Ok(ConnectionSettings { port: server.port(), tls, login: Some(Login { user, password }) })
    }

    async fn tls(
        &mut self,
        pod: &Key,
        authority: Option<Origin>,
        identity: Option<(Origin, Origin)>,
    ) -> Result<Tls, ProbeError> {
        let mut tls = Tls { authority: None, identity: None };
        if let Some(authority) = authority {
            tls.authority = Some(self.get(pod, &authority).await?);
        }
        if let Some((certificate, key)) = identity {
            let (certificate, key) =
                (self.get(pod, &certificate).await?, self.get(pod, &key).await?);
            tls.identity = Some(pawl_base::tls::Identity { certificate, key });
        }
        Ok(tls)
    }

    async fn get(&mut self, pod: &Key, origin: &Origin) -> Result<Vec<u8>, ProbeError> {
        self.find(pod, origin).await?.ok_or_else(|| {
            ProbeError::Credentials(match origin {
                Origin::Entry(Entry { kind, name, key }) => {
                    format!("there is no {kind} {name} with the key {key}")
                }
                Origin::File { path, .. } => {
                    format!("no Secret or ConfigMap holds the file {path}")
                }
                Origin::Literal(_) => String::new(),
            })
        })
    }

    async fn find(&mut self, pod: &Key, origin: &Origin) -> Result<Option<Vec<u8>>, ProbeError> {
        let entries = match origin {
            Origin::Literal(text) => return Ok(Some(text.clone().into_bytes())),
            Origin::Entry(entry) => std::slice::from_ref(entry),
            Origin::File { entries, .. } => entries,
        };
        for Entry { kind, name, key } in entries {
            let id = (*kind, pod.refer(None, name));
            if !self.read.contains_key(&id) {
                let object = self.cluster.data(*kind, &id.1).await?;
                self.read.insert(id.clone(), object.unwrap_or_default());
            }
            if let Some(value) = self.read.get(&id).and_then(|data| data.get(key)) {
                return Ok(Some(value.to_vec()));
            }
        }
        Ok(None)
    }
}
