//! The connection to an API server, which sits out the answers that ask for a pause.

use std::time::Duration;

use http::header::RETRY_AFTER;
use http::{Request, Response};
use kube::client::Body;

use crate::runtime::retry::{self, Backoff};

const RETRIES: usize = 4;
/// A longer pause is left to the next pass, which holds no slot while it waits.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// kube's own retries would go on for minutes, past every timeout.
pub(crate) fn connect(mut config: kube::Config) -> kube::Result<kube::Client> {
    config.default_retry = false;
    let namespace = config.default_namespace.clone();
    let plain = kube::Client::try_from(config)?;
    let patient = tower::service_fn(move |request| send(plain.clone(), request));
    Ok(kube::Client::new(patient, namespace))
}

/// An answer with this code has been asked for again already.
pub(super) fn asks_for_pause(code: u16) -> bool {
    matches!(code, 429 | 503 | 504)
}

async fn send(client: kube::Client, request: Request<Body>) -> kube::Result<Response<Body>> {
    let ((head, body), mut backoff) = (request.into_parts(), Backoff::between_requests());
    for _ in 0..RETRIES {
        let Some(copy) = body.try_clone() else { break };
        let response = client.send(Request::from_parts(head.clone(), copy)).await?;
        let seconds = response.headers().get(RETRY_AFTER).and_then(|it| it.to_str().ok());
        let asked = Duration::from_secs(seconds.and_then(|it| it.parse().ok()).unwrap_or(0));
        if !asks_for_pause(response.status().as_u16()) || asked > LONGEST_PAUSE {
            return Ok(response);
        }
        drop(response);
        tokio::time::sleep(retry::at_least(asked).max(backoff.next())).await;
    }
    client.send(Request::from_parts(head, body)).await
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering};

    use http::StatusCode;

    use super::*;
    use crate::cluster::{Cluster, Resource};
    use crate::runtime::{Key, serve};

    /// How many requests one reading makes of a server that always refuses.
    async fn requests(status: StatusCode, retry_after: &'static str) -> usize {
        _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let count = Arc::new(AtomicUsize::new(0));
        let counter = count.clone();
        tokio::spawn(serve::serve(listener, move |_| {
            counter.fetch_add(1, Ordering::Relaxed);
            let mut reply = serve::bare(status);
            reply.headers_mut().insert(RETRY_AFTER, retry_after.parse().unwrap());
            std::future::ready(reply)
        }));
        let cluster = Cluster::new(connect(kube::Config::new(url.parse().unwrap())).unwrap());
        let read = cluster.get::<()>(&Resource::SECRETS, &Key::new("apps", "a")).await;
        assert_eq!(read.unwrap_err().code(), Some(status.as_u16()));
        count.load(Ordering::Relaxed)
    }

    #[tokio::test]
    async fn a_server_that_stays_unavailable_is_asked_a_few_times_and_then_quoted() {
        assert_eq!(requests(StatusCode::SERVICE_UNAVAILABLE, "0").await, 1 + RETRIES);
        assert_eq!(requests(StatusCode::TOO_MANY_REQUESTS, "600").await, 1);
    }
}
