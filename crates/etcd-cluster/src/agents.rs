//! Asks a pod's agent, through the API server and so with no more than the asker's rights.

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

/// A listing of half a million objects.
const LARGEST_ANSWER: usize = 64 << 20;

/// Its message does not name the pod.
#[derive(Debug, thiserror::Error)]
pub enum AskError {
    #[error("no answer within {} s", .0.as_secs())]
    Timeout(Duration),
    #[error("{}", with_causes(&**.0))]
    Unreachable(Box<dyn std::error::Error + Send + Sync>),
    #[error("the answer is not an agent's: {0}")]
    Malformed(#[from] serde_json::Error),
    /// The agent's own words.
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
        // An agent gives etcd eight seconds, and a frozen one must show within twenty.
        Request::Report => 10,
        _ => 20,
    });
    let answer = tokio::time::timeout(patience, exchange(cluster, pod, request)).await;
    let answer = answer.map_err(|_| AskError::Timeout(patience))?.map_err(AskError::Unreachable)?;
    serde_json::from_slice::<Result<T, String>>(&answer)?.map_err(AskError::Failed)
}

/// A request that may outlast a pass, so that it holds up neither a repair nor the status.
pub(crate) struct Background<T>(JoinSet<Result<T, AskError>>);

impl<T: DeserializeOwned + Send + 'static> Background<T> {
    pub(crate) fn ask(cluster: &Cluster, pod: Key, request: Request) -> Self {
        let (mut task, cluster) = (JoinSet::new(), cluster.clone());
        task.spawn(async move { ask(&cluster, &pod, &request).await });
        Self(task)
    }

    /// `None` if there is none within this time.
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
