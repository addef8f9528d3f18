//! Runs the HTTP servers of the process.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpSocket};

/// Listens on HOST:PORT. As in Go, `:PORT` means every interface, for both IPv4 and IPv6.
pub async fn listen(address: &str) -> io::Result<TcpListener> {
    let Some(port) = address.strip_prefix(':').and_then(|port| port.parse().ok()) else {
        return TcpListener::bind(address).await;
    };
    // This fails on a kernel without IPv6.
    let Ok(socket) = TcpSocket::new_v6() else {
        return TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).await;
    };
    socket2::SockRef::from(&socket).set_only_v6(false)?;
    socket.set_reuseaddr(true)?;
    socket.bind((Ipv6Addr::UNSPECIFIED, port).into())?;
    socket.listen(1024)
}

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
