//! Connections between the tests and pods.
//!
//! `make test` runs inside the network of its own node. `make conformance` has only a kubeconfig, and goes
//! through the tunnel of scripts/tunnel.

use std::collections::BTreeMap;
use std::net::{IpAddr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::process::Command;
use std::sync::{LazyLock, Mutex};

use super::free_ports;

/// As scripts/cluster sets it.
const OWN_NODE: &str = "10.244.0.1";

/// The address of the tunnel's pod, if there is a tunnel.
pub(super) fn address() -> Option<IpAddr> {
    std::env::var("PAWL_TEST_TUNNEL_ADDRESS").ok().map(|address| address.parse().unwrap())
}

/// Lets pods reach a server on loopback.
pub(crate) fn expose(url: &str) -> SocketAddr {
    let target = url.split_once("//").unwrap().1.to_owned();
    if let Some(pod) = address() {
        return SocketAddr::new(pod, forward("-R", &format!("0:{target}")).parse().unwrap());
    }
    let listener = TcpListener::bind((OWN_NODE, 0)).unwrap();
    let exposed = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for near in listener.incoming().flatten() {
            let far = TcpStream::connect(&target).unwrap();
            for (mut from, mut to) in
                [(near.try_clone().unwrap(), far.try_clone().unwrap()), (far, near)]
            {
                std::thread::spawn(move || {
                    (std::io::copy(&mut from, &mut to), to.shutdown(Shutdown::Write))
                });
            }
        }
    });
    exposed
}

/// The URL at which the API server reaches a webhook on loopback.
pub(crate) fn webhook_url(url: &str) -> String {
    address().map_or(url.to_owned(), |_| format!("https://{}", expose(url)))
}

/// The HOST:PORT at which this process reaches a pod or a Service.
pub(crate) fn reach(host: &str, port: u16) -> String {
    static FORWARDED: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());
    let target = match host.parse() {
        Ok(address) => SocketAddr::new(address, port).to_string(),
        Err(_) => format!("{host}:{port}"),
    };
    if address().is_none() {
        return target;
    }
    let open = |target: &String| {
        let near = format!("127.0.0.1:{}", free_ports());
        forward("-L", &format!("{near}:{target}"));
        near
    };
    FORWARDED.lock().unwrap().entry(target).or_insert_with_key(open).clone()
}

/// An HTTP client that resolves the cluster's names and reaches its pods.
pub(crate) fn client() -> reqwest::ClientBuilder {
    static PROXY: LazyLock<Option<reqwest::Proxy>> = LazyLock::new(|| {
        let near = address().map(|_| format!("127.0.0.1:{}", free_ports()))?;
        forward("-D", &near);
        Some(reqwest::Proxy::all(format!("socks5h://{near}")).unwrap())
    });
    PROXY.iter().cloned().fold(reqwest::Client::builder(), reqwest::ClientBuilder::proxy)
}

/// Returns what ssh prints, which is the port if it chose one.
fn forward(flag: &str, route: &str) -> String {
    let socket = std::env::var("PAWL_TEST_TUNNEL").unwrap();
    let args = ["-F", "none", "-S", &socket, "-O", "forward", flag, route, "tunnel"];
    let output = Command::new("ssh").args(args).output().unwrap();
    assert!(output.status.success(), "the tunnel is broken: {output:?}");
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}
