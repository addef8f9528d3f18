//! Sends requests to a pod's agent through an API server port-forward, so the caller's RBAC applies.

use std::time::Duration;

use bytes::Bytes;
use http::header::HOST;
use http_body_util::{BodyExt, Full, Limited};
use pawl_agent_protocol::{PATH, PORT, Request};
use pawl_api::Key;
use pawl_base::with_causes;
use pawl_cluster::Cluster;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::task::JoinSet;

/// Large enough for a listing of half a million backup objects.
const LARGEST_ANSWER: usize = 64 << 20;

/// The message does not name the pod, so the caller must.
#[derive(Debug, thiserror::Error)]
pub enum AskError {
    #[error("no answer within {} s", .0.as_secs())]
    Timeout(Duration),
    #[error("{}", with_causes(&**.0))]
    Unreachable(Box<dyn std::error::Error + Send + Sync>),
    #[error("the answer is not an agent's: {0}")]
    Malformed(#[from] serde_json::Error),
    /// The error message that the agent returned.
    #[error("{0}")]
    Failed(String),
}

pub async fn ask<T: DeserializeOwned>(
    cluster: &Cluster,
    pod: &Key,
    request: &Request,
) -> Result<T, AskError> {
    let patience = Duration::from_secs(match request {
        Request::Snapshot => 1800,
        Request::Defragment | Request::List | Request::DiscardAside => 300,
        Request::Order(_) => 40,
        // Longer than the agent's own 8 s timeout for etcd, but short enough to notice a frozen agent within 20 s.
        Request::Report => 10,
        _ => 20,
    });
    let answer = tokio::time::timeout(patience, exchange(cluster, pod, request)).await;
    let answer = answer.map_err(|_| AskError::Timeout(patience))?.map_err(AskError::Unreachable)?;
    serde_json::from_slice::<Result<T, String>>(&answer)?.map_err(AskError::Failed)
}

/// A request that runs in the background across passes, so that it delays neither repairs nor the status.
pub(crate) struct Background<T>(JoinSet<Result<T, AskError>>);

impl<T: DeserializeOwned + Send + 'static> Background<T> {
    pub(crate) fn ask(cluster: &Cluster, pod: Key, request: Request) -> Self {
        let (mut task, cluster) = (JoinSet::new(), cluster.clone());
        task.spawn(async move { ask(&cluster, &pod, &request).await });
        Self(task)
    }

    /// `None` if no answer arrives in time.
    pub(crate) async fn answer(&mut self, within: Duration) -> Option<Result<T, AskError>> {
        let joined = tokio::time::timeout(within, self.0.join_next()).await.ok()??;
        Some(joined.unwrap_or_else(|error| Err(AskError::Unreachable(error.into()))))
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
    let answer = pawl_cluster::exchange(cluster.forward(pod, PORT).await?, request).await?;
    Ok(Limited::new(answer.into_body(), LARGEST_ANSWER).collect().await?.to_bytes())
}
