//! Runs the HTTP servers of the process.

use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;

/// Unlike `axum::serve`, this limits the time that a client may take to send its headers.
pub async fn serve(listener: TcpListener, router: Router) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                let (stream, service) =
                    (TokioIo::new(stream), TowerToHyperService::new(router.clone()));
                tokio::spawn(
                    http1::Builder::new()
                        .timer(TokioTimer::new())
                        .serve_connection(stream, service),
                );
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

/// A response whose body repeats its status, for clients that show only the body.
pub fn plain(status: StatusCode) -> (StatusCode, String) {
    (status, format!("{status}\n"))
}
