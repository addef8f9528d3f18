//! A Kubernetes client that retries after a 429, 503 or 504, and honours `Retry-After`.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::header::RETRY_AFTER;
use http::{Method, Request, Response, StatusCode};
use kube::client::Body;
use parking_lot::Mutex;
use pawl_base::retry::{self, Backoff};

const RETRIES: usize = 4;
/// A longer `Retry-After` fails the request, so that the object waits in the queue instead of holding a worker slot.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);

/// For each method and path: when its `Retry-After` ends, and the status that came with it.
/// Other requests are not paused, since the server may be overloaded for only one kind.
type Pauses = Mutex<HashMap<(Method, String), (Instant, StatusCode)>>;

/// Builds the client with kube's own retries off, since those would go on for minutes, past every timeout.
pub fn connect(mut config: kube::Config) -> kube::Result<kube::Client> {
    config.default_retry = false;
    let namespace = config.default_namespace.clone();
    let plain = kube::Client::try_from(config)?;
    let pauses = Arc::<Pauses>::default();
    let patient = tower::service_fn(move |request| send(plain.clone(), pauses.clone(), request));
    Ok(kube::Client::new(patient, namespace))
}

/// Whether this client retries the status code itself, so that callers need not.
pub(crate) fn asks_for_pause(code: u16) -> bool {
    matches!(code, 429 | 503 | 504)
}

async fn send(
    client: kube::Client,
    pauses: Arc<Pauses>,
    request: Request<Body>,
) -> kube::Result<Response<Body>> {
    let target = (request.method().clone(), request.uri().path().to_owned());
    let pause = pauses.lock().get(&target).copied();
    if let Some((_, status)) = pause.filter(|(until, _)| Instant::now() < *until) {
        return Ok(still_paused(status));
    }
    let response = send_with_retries(client, request).await?;
    if let Some(asked) = asked_pause(&response) {
        let (mut pauses, now) = (pauses.lock(), Instant::now());
        pauses.retain(|_, (until, _)| now < *until);
        pauses.insert(target, (now + asked.min(LONGEST_PAUSE), response.status()));
    }
    Ok(response)
}

async fn send_with_retries(
    client: kube::Client,
    request: Request<Body>,
) -> kube::Result<Response<Body>> {
    let ((head, body), mut backoff) = (request.into_parts(), Backoff::between_requests());
    for _ in 0..RETRIES {
        let Some(copy) = body.try_clone() else { break };
        let response = client.send(Request::from_parts(head.clone(), copy)).await?;
        let Some(asked) = asked_pause(&response).filter(|asked| *asked <= LONGEST_SLEEP) else {
            return Ok(response);
        };
        drop(response);
        tokio::time::sleep(retry::at_least(asked).max(backoff.next_delay())).await;
    }
    client.send(Request::from_parts(head, body)).await
}

fn asked_pause(response: &Response<Body>) -> Option<Duration> {
    let seconds = response.headers().get(RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok());
    asks_for_pause(response.status().as_u16()).then(|| Duration::from_secs(seconds.unwrap_or(0)))
}

fn still_paused(status: StatusCode) -> Response<Body> {
    let message = "the API server has asked for a pause, which is not over yet";
    let body =
        serde_json::json!({ "status": "Failure", "code": status.as_u16(), "message": message });
    let mut response = Response::new(body.to_string().into_bytes().into());
    *response.status_mut() = status;
    response
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use pawl_api::Key;

    use super::*;
    use crate::{Cluster, Resource};

    /// How many requests it takes to read these Secrets from a server that always refuses.
    async fn requests(status: StatusCode, retry_after: &'static str, names: &[&str]) -> usize {
        pawl_base::tls::install_provider();
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let count = Arc::new(AtomicUsize::new(0));
        let counter = count.clone();
        let refuse = move || {
            counter.fetch_add(1, Ordering::Relaxed);
            std::future::ready(([(RETRY_AFTER, retry_after)], pawl_base::plain(status)))
        };
        tokio::spawn(pawl_base::serve(listener, axum::Router::new().fallback(refuse)));
        let cluster = Cluster::new(connect(kube::Config::new(url.parse().unwrap())).unwrap());
        for name in names {
            let read = cluster.get::<()>(&Resource::SECRETS, &Key::new("apps", *name)).await;
            assert_eq!(read.unwrap_err().code(), Some(status.as_u16()));
        }
        count.load(Ordering::Relaxed)
    }

    #[tokio::test]
    async fn a_server_that_stays_unavailable_is_asked_a_few_times_and_then_quoted() {
        assert_eq!(requests(StatusCode::SERVICE_UNAVAILABLE, "0", &["a"]).await, 1 + RETRIES);
    }

    #[tokio::test]
    async fn a_long_pause_holds_back_the_same_request_and_no_other() {
        assert_eq!(requests(StatusCode::TOO_MANY_REQUESTS, "600", &["a", "a", "a"]).await, 1);
        assert_eq!(requests(StatusCode::TOO_MANY_REQUESTS, "600", &["a", "b"]).await, 2);
    }
}
