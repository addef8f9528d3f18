//! Asks a pod's agent, through the API server and so with no more than the asker's rights.

use std::time::Duration;

use bytes::Bytes;
use http::header::HOST;
use http_body_util::{BodyExt, Full, Limited};
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::task::JoinSet;

use crate::agent::protocol::{PATH, PORT, Request};
use crate::cluster::{self, Cluster};
use crate::runtime::{Key, with_causes};

/// A listing of half a million objects.
const LARGEST_ANSWER: usize = 64 << 20;

/// An error is for people, and does not name the pod.
pub(crate) async fn ask<T: DeserializeOwned>(
    cluster: &Cluster,
    pod: &Key,
    request: &Request,
) -> Result<T, String> {
    let patience = Duration::from_secs(match request {
        Request::Snapshot => 1800,
        Request::Defragment | Request::List | Request::DiscardAside => 300,
        Request::Order(_) => 40,
        // An agent gives etcd eight seconds, and a frozen one must show within twenty.
        Request::Report => 10,
        _ => 20,
    });
    let answer = tokio::time::timeout(patience, exchange(cluster, pod, request)).await;
    let answer = answer.map_err(|_| format!("no answer within {} s", patience.as_secs()))?;
    let answer = answer.map_err(|error| with_causes(&*error))?;
    serde_json::from_slice(&answer)
        .map_err(|error| format!("the answer is not an agent's: {error}"))?
}

/// A request that may outlast a pass, so that it holds up neither a repair nor the status.
pub(super) struct Background<T>(JoinSet<Result<T, String>>);

impl<T: DeserializeOwned + Send + 'static> Background<T> {
    pub(super) fn ask(cluster: &Cluster, pod: Key, request: Request) -> Self {
        let (mut task, cluster) = (JoinSet::new(), cluster.clone());
        task.spawn(async move { ask(&cluster, &pod, &request).await });
        Self(task)
    }

    /// `None` if there is none within this time.
    pub(super) async fn answer(&mut self, within: Duration) -> Option<Result<T, String>> {
        let joined = tokio::time::timeout(within, self.0.join_next()).await.ok()??;
        Some(joined.unwrap_or_else(|error| Err(error.to_string())))
    }
}

async fn exchange(
    cluster: &Cluster,
    pod: &Key,
    request: &Request,
) -> Result<Bytes, Box<dyn std::error::Error + Send + Sync>> {
    let request = http::Request::post(PATH)
        .header(HOST, "localhost")
        .body(Full::<Bytes>::from(json!(request).to_string()))?;
    let answer = cluster::exchange(cluster.forward(pod, PORT).await?, request).await?;
    Ok(Limited::new(answer.into_body(), LARGEST_ANSWER).collect().await?.to_bytes())
}
