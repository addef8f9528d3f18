//! The push hook: a Git host says that a repository has changed, and its sources fetch at once.

use std::io::{Read, Seek, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use aws_lc_rs::{constant_time, hmac};
use axum::Router;
use axum::body::Body;
use axum::routing::post;
use futures::TryStreamExt;
use http::{HeaderMap, StatusCode};
use http_body_util::{BodyExt, Limited};
use pawl_api::Key;
use pawl_api::meta::REQUESTED_AT;
use pawl_api::source::GitRepository;
use pawl_base::blocking;
use pawl_cluster::{Cluster, Detail, FieldManager, Resource};
use pawl_controller::Parsed;
use pawl_fetch::repository_identity;
use serde::Deserialize;
use tempfile::SpooledTempFile;

const ROUTE: &str = "/hook";
/// GitHub's own limit.
const LARGEST_BODY: usize = 25 << 20;
/// To the API server. They do not queue behind the controllers', since a Git host waits only seconds.
const MOST_REQUESTS: usize = 8;
const TIME_FOR_BODY: Duration = Duration::from_secs(10);
/// A larger body is spooled to disk until its signature is checked, so concurrent uploads use little memory.
const BODY_IN_MEMORY: usize = 128 << 10;

pub(super) struct Secret(Vec<u8>);

impl Secret {
    pub(super) fn read(file: &Path) -> anyhow::Result<Self> {
        let name = file.display();
        let bytes = std::fs::read(file)
            .with_context(|| format!("cannot read the webhook's secret from {name}"))?;
        ensure!(!bytes.trim_ascii().is_empty(), "the webhook's secret in {name} is empty");
        Ok(Self(bytes.trim_ascii().to_owned()))
    }

    /// `None` if the headers alone show that the sender does not know the secret.
    fn proof(&self, headers: &HeaderMap) -> Option<Proof> {
        let header = |name| headers.get(name).map(http::HeaderValue::as_bytes);
        let github = header("x-hub-signature-256").and_then(|value| value.strip_prefix(b"sha256="));
        match github.or(header("x-gitea-signature")) {
            Some(signature) => {
                let body = hmac::Context::with_key(&hmac::Key::new(hmac::HMAC_SHA256, &self.0));
                Some(Proof::Signature { claimed: hex::decode(signature).ok()?, body: body.into() })
            }
            None => {
                let token = header("x-gitlab-token")?;
                constant_time::verify_slices_are_equal(token, &self.0).ok().map(|()| Proof::Token)
            }
        }
    }
}

enum Proof {
    Token,
    Signature { claimed: Vec<u8>, body: Box<hmac::Context> },
}

impl Proof {
    /// Reads the body, and returns it only if the sender knows the secret.
    async fn receive(mut self, body: Body) -> Result<Vec<u8>, StatusCode> {
        let no_room = |_| StatusCode::INSUFFICIENT_STORAGE;
        let mut chunks = Limited::new(body, LARGEST_BODY).into_data_stream();
        let mut spool = SpooledTempFile::new(BODY_IN_MEMORY);
        while let Some(chunk) =
            chunks.try_next().await.map_err(|_| StatusCode::PAYLOAD_TOO_LARGE)?
        {
            if let Self::Signature { body, .. } = &mut self {
                body.update(&chunk);
            }
            spool =
                blocking(move || spool.write_all(&chunk).map(|()| spool)).await.map_err(no_room)?;
        }
        if let Self::Signature { claimed, body } = self {
            constant_time::verify_slices_are_equal(&claimed, body.sign().as_ref())
                .map_err(|_| StatusCode::UNAUTHORIZED)?;
        }
        let read = blocking(move || {
            let mut body = Vec::new();
            spool.rewind().and_then(|()| spool.read_to_end(&mut body)).map(|_| body)
        });
        read.await.map_err(no_room)
    }
}

#[derive(Deserialize)]
struct Push {
    repository: Option<Addresses>,
    project: Option<Addresses>,
}

#[derive(Deserialize)]
struct Addresses {
    #[serde(alias = "git_http_url")]
    clone_url: Option<String>,
    ssh_url: Option<String>,
    git_ssh_url: Option<String>,
}

struct Hook {
    secret: Secret,
    cluster: Cluster,
    /// The namespace to look in; `None` for all.
    namespace: Option<String>,
}

pub(super) fn router(secret: Secret, cluster: &Cluster, namespace: Option<String>) -> Router {
    let cluster = cluster.as_manager(FieldManager::Pawl).with_own_limit(MOST_REQUESTS);
    let hook = Arc::new(Hook { secret, cluster, namespace });
    let answer = async move |headers: HeaderMap, body: Body| {
        pawl_base::plain(hook.answer(&headers, body).await.unwrap_or_else(|refusal| refusal))
    };
    Router::new().route(ROUTE, post(answer))
}

impl Hook {
    async fn answer(&self, headers: &HeaderMap, body: Body) -> Result<StatusCode, StatusCode> {
        let proof = self.secret.proof(headers).ok_or(StatusCode::UNAUTHORIZED)?;
        let body = tokio::time::timeout(TIME_FOR_BODY, proof.receive(body)).await;
        let body = body.map_err(|_| StatusCode::REQUEST_TIMEOUT)??;
        let pushed = repositories(&body).ok_or(StatusCode::BAD_REQUEST)?;
        match self.trigger(&pushed).await {
            // The Git host shows this status beside the delivery, so a URL that matches no source can be noticed.
            // It must not be an error: GitLab switches a hook off after four of those.
            Ok(0) => Ok(StatusCode::ACCEPTED),
            Ok(_) => Ok(StatusCode::OK),
            Err(error) => {
                tracing::warn!(%error, "cannot pass a push on");
                Err(StatusCode::SERVICE_UNAVAILABLE)
            }
        }
    }

    /// Requests a reconciliation of the matching GitRepositories, and returns their number. It annotates them, since
    /// another replica or shard may be the one that fetches.
    async fn trigger(&self, pushed: &[String]) -> Result<usize, pawl_cluster::Error> {
        let (resource, namespace) =
            (Resource::of_kind::<GitRepository>(), self.namespace.as_deref().unwrap_or_default());
        let listed: Vec<Parsed<GitRepository>> =
            self.cluster.list(&resource, namespace, "", Detail::Whole).await?;
        let mut sources: Vec<_> = listed.into_iter().filter_map(|it| it.readable().ok()).collect();
        sources.retain(|it| {
            !it.spec.suspend
                && repository_identity(&it.spec.url).is_some_and(|it| pushed.contains(&it))
        });
        let request = serde_json::json!({ "metadata": { "annotations": { REQUESTED_AT: jiff::Timestamp::now() } } });
        let mut result = Ok(sources.len());
        for source in &sources {
            // Keep going after an error, so that the other sources are still triggered.
            if let Err(error) = self.cluster.merge(&resource, &Key::of(source), &request).await {
                result = Err(error);
            }
        }
        result
    }
}

/// The repositories that a push names. GitHub's default is a form with the JSON in one field.
fn repositories(body: &[u8]) -> Option<Vec<String>> {
    let in_form = || {
        let (_, json) = url::form_urlencoded::parse(body).find(|(name, _)| name == "payload")?;
        serde_json::from_str(&json).ok()
    };
    let push: Push = serde_json::from_slice(body).ok().or_else(in_form)?;
    let addresses = [push.repository, push.project].into_iter().flatten();
    let urls = addresses.flat_map(|it| [it.clone_url, it.ssh_url, it.git_ssh_url]).flatten();
    Some(urls.filter_map(|url| repository_identity(&url)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_push_may_come_as_a_form() {
        let form =
            b"payload=%7B%22repository%22%3A%7B%22clone_url%22%3A%22https%3A%2F%2Fa%2Fb%22%7D%7D";
        assert_eq!(repositories(form).unwrap(), ["a/b"]);
    }
}
