//! Asks a pod's agent, through the API server and so with no more than the asker's rights.

use std::time::Duration;

use bytes::Bytes;
use http::header::HOST;
use http_body_util::{BodyExt, Full, Limited};
use serde::de::DeserializeOwned;
use serde_json::json;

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
        _ => 20,
    });
    let answer = tokio::time::timeout(patience, exchange(cluster, pod, request)).await;
    let answer = answer.map_err(|_| format!("no answer within {} s", patience.as_secs()))?;
    let answer = answer.map_err(|error| with_causes(&*error))?;
    serde_json::from_slice(&answer)
        .map_err(|error| format!("the answer is not an agent's: {error}"))?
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
