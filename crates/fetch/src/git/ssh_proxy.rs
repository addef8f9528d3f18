//! Opens the connection to an SSH server: directly, or through a proxy.

use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use pawl_base::{ReconcileError, with_causes};
use tokio::net::TcpStream;
use tower::ServiceExt;
use url::Url;

use super::FAILED;

/// `proxy` is that of `spec.proxySecretRef`.
pub(super) async fn dial(server: &Url, proxy: Option<&Url>) -> Result<TcpStream, ReconcileError> {
    let (host, port) = (server.host_str().unwrap_or_default(), server.port().unwrap_or(22));
    // The connectors and the matcher know only the schemes of HTTP, and use just the host and the port.
    let target: Uri =
        format!("https://{host}:{port}").parse().map_err(ReconcileError::invalid_url)?;
    let mut direct = HttpConnector::new();
    direct.enforce_http(false);
    direct.set_nodelay(true);
    let failed =
        |error: &dyn std::error::Error| ReconcileError::transient(FAILED, with_causes(error));
    let stream = match choose(&target, proxy) {
        None => direct.oneshot(target).await.map_err(|error| failed(&error))?,
        Some(proxy) if is_socks(&proxy) => {
            let mut socks = SocksV5::new(proxy.uri().clone(), direct);
            if let Some((user, password)) = proxy.raw_auth() {
                socks = socks.with_auth(user.to_owned(), password.to_owned());
            }
            socks.oneshot(target).await.map_err(|error| failed(&error))?
        }
        Some(proxy) if proxy.uri().scheme_str() == Some("http") => {
            let mut tunnel = Tunnel::new(proxy.uri().clone(), direct);
            if let Some(login) = proxy.basic_auth() {
                tunnel = tunnel.with_auth(login.clone());
            }
            tunnel.oneshot(target).await.map_err(|error| failed(&error))?
        }
        Some(_) => return Err(ReconcileError::unsupported("an https:// proxy for an ssh:// URL")),
    };
    Ok(stream.into_inner())
}

/// Of the variables only `ALL_PROXY` counts, and only if it names a SOCKS proxy, as in Flux.
fn choose(target: &Uri, proxy: Option<&Url>) -> Option<Intercept> {
    if let Some(proxy) = proxy {
        return Matcher::builder().all(proxy.as_str()).build().intercept(target);
    }
    let [all, exempt] = ["ALL_PROXY", "NO_PROXY"].map(|name| {
        std::env::var(name).or_else(|_| std::env::var(name.to_lowercase())).unwrap_or_default()
    });
    Matcher::builder().all(all).no(exempt).build().intercept(target).filter(is_socks)
}

fn is_socks(proxy: &Intercept) -> bool {
    matches!(proxy.uri().scheme_str(), Some("socks5" | "socks5h"))
}
