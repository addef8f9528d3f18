//! The small HTTP servers of the process: probes and artifacts.

use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;

pub(crate) type Reply = Response<UnsyncBoxBody<Bytes, std::io::Error>>;

pub(crate) async fn serve<F>(
    listener: TcpListener,
    handle: impl Fn(Request<Incoming>) -> F + Clone + Send + 'static,
) where
    F: Future<Output = Reply> + Send + 'static,
{
    loop {
        let stream = match listener.accept().await {
            Ok((stream, _)) => stream,
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        let handle = handle.clone();
        let service = hyper::service::service_fn(move |request| {
            let reply = handle(request);
            async { Ok::<_, Infallible>(reply.await) }
        });
        // The timer turns on hyper's limit on the time to send a request's headers.
        tokio::spawn(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .serve_connection(TokioIo::new(stream), service),
        );
    }
}

/// A reply that only states its status.
pub(crate) fn bare(status: StatusCode) -> Reply {
    let mut reply = text(format!("{status}\n"));
    *reply.status_mut() = status;
    reply
}

pub(crate) fn text(body: String) -> Reply {
    Response::new(Full::from(body).map_err(|never| match never {}).boxed_unsync())
}
