//! The flags of `pawl controller`. They keep Flux's names where Flux has one.

use std::net::{Ipv6Addr, SocketAddr};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use pawl_controller::{Options, Shard};

use super::logging::Encoding;
use crate::kinds::Controller;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("hook_server").multiple(true))]
pub(crate) struct Settings {
    /// A YAML file with these settings, by the flags' names. Flags override it
    #[arg(long, value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,
    /// The controllers to run. With `release` alone, charts come from another source controller
    #[arg(long, value_delimiter = ',', action = clap::ArgAction::Set, default_value = "source,sync,release,rollout,etcd,notify,image")]
    pub(super) controllers: Vec<Controller>,
    /// With `=false`, reconcile only the objects in the controller's own namespace
    #[arg(long, num_args = 0..=1, require_equals = true, default_value = "true", default_missing_value = "true")]
    #[arg(action = clap::ArgAction::Set, value_name = "BOOL", hide_possible_values = true)]
    pub(super) watch_all_namespaces: bool,
    /// Reconcile only the objects with these labels. Each selector has a Lease of its own
    #[arg(long, value_name = "SELECTOR")]
    pub(crate) watch_label_selector: Option<Shard>,
    /// Work only while holding a Lease in the controller's namespace
    #[arg(long, num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true")]
    #[arg(action = clap::ArgAction::Set, value_name = "BOOL", hide_possible_values = true)]
    pub(super) enable_leader_election: bool,
    /// Post events to Flux's notification-controller at this URL, and leave notifications to it
    #[arg(long, value_name = "URL")]
    pub(super) events_addr: Option<url::Url>,
    /// The folder for artifacts; it refills if it is lost [default: a temporary one]
    #[arg(long, value_name = "DIR")]
    pub(super) storage_path: Option<PathBuf>,
    /// Where to serve artifacts [default: port 9090; loopback outside a pod]
    #[arg(long, value_name = "HOST:PORT")]
    pub(super) storage_addr: Option<String>,
    /// The address in artifact URLs [default: --storage-addr]
    #[arg(long, value_name = "HOST:PORT", value_parser = bracketed)]
    pub(super) storage_adv_addr: Option<String>,
    /// Where to serve /metrics [default: port 8080; loopback outside a pod]
    #[arg(long, value_name = "HOST:PORT")]
    pub(super) metrics_addr: Option<String>,
    /// Where to serve /healthz and /readyz [default: port 9440; loopback outside a pod]
    #[arg(long, value_name = "HOST:PORT")]
    pub(super) health_addr: Option<String>,
    /// Where to serve Receivers, and the push hook if it has a secret [default: nowhere]
    #[arg(long, value_name = "HOST:PORT", group = "hook_server")]
    pub(super) receiver_addr: Option<String>,
    /// Where to serve the push hook, at /hook, and Receivers too [default: --receiver-addr]
    #[arg(long, value_name = "HOST:PORT", group = "hook_server", requires = "webhook_secret_file")]
    pub(super) webhook_addr: Option<String>,
    /// A file with the secret that pushes are signed with
    #[arg(long, value_name = "FILE", requires = "hook_server")]
    pub(super) webhook_secret_file: Option<PathBuf>,
    /// How many releases, and how many Kustomizations, may be rendering or applying at once; those that wait do not count
    #[arg(long, value_name = "N", default_value = "4")]
    pub(super) concurrent: NonZeroUsize,
    /// The memory that the process may take, such as 2Gi. Renders, builds and fetches share most of it
    #[arg(long, value_name = "BYTES", env = "PAWL_MEMORY_LIMIT", default_value = "1Gi")]
    pub(super) memory_limit: MemoryLimit,
    /// The image of pawl that a new EtcdCluster takes its agent from [default: this pod's]
    #[arg(long, value_name = "IMAGE")]
    pub(super) agent_image: Option<String>,
    /// The cluster's DNS domain, for the names in etcd's certificates
    #[arg(long, value_name = "DOMAIN", default_value = "cluster.local")]
    pub(super) cluster_domain: String,
    #[command(flatten)]
    pub(super) options: Options,
    /// error, warn, info, debug or trace
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    pub(super) log_level: tracing::Level,
    /// The form of the log, which goes to stderr
    #[arg(long, value_name = "FORMAT", default_value = "json")]
    pub(super) log_encoding: Encoding,
}

impl Settings {
    /// The namespace that a controller in `home` watches (`None` for all), and the controllers that it runs.
    pub(crate) fn scope<'a>(&self, home: &'a str) -> (Option<&'a str>, &[Controller]) {
        ((!self.watch_all_namespaces).then_some(home), &self.controllers)
    }

    /// The names and addresses of the server for hooks. It has two only if the flags name two ports.
    pub(super) fn hook_addresses(&self) -> Vec<(&'static str, &String)> {
        let named = [("webhook", &self.webhook_addr), ("receiver", &self.receiver_addr)];
        let mut all =
            Vec::from_iter(named.into_iter().filter_map(|(name, it)| Some((name, it.as_ref()?))));
        all.dedup_by(|(_, one), (_, other)| port(one) == port(other) && port(one) != Some(0));
        all
    }

    /// The port that the Service for hooks leads to, if the flags name one.
    pub(crate) fn hook_port(&self) -> Option<u16> {
        port(self.hook_addresses().first()?.1)
    }

    /// The file with the push hook's secret, if the hook is on.
    pub(crate) fn push_hook(&self) -> Option<&Path> {
        self.webhook_secret_file.as_deref()
    }
}

fn port(address: &str) -> Option<u16> {
    address.rsplit(':').next()?.parse().ok()
}

/// Every interface in a pod, and loopback outside one.
pub(super) fn default_address(port: u16) -> String {
    let in_pod = std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
    format!("{}:{port}", if in_pod { "" } else { "127.0.0.1" })
}

/// Puts an IPv6 address into brackets, which `$(POD_IP):9090` cannot do.
fn bracketed(address: &str) -> Result<String, std::convert::Infallible> {
    Ok(match address.rsplit_once(':') {
        Some((host, port)) if host.parse::<Ipv6Addr>().is_ok() => format!("[{host}]:{port}"),
        _ => address.to_owned(),
    })
}

/// Bytes, written as in a container's resources.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct MemoryLimit(pub(super) usize);

#[derive(Debug, thiserror::Error)]
#[error("it must be at least 64Mi, written as a whole number of bytes, M, Mi, G or Gi")]
pub(super) struct InvalidMemoryLimit;

impl FromStr for MemoryLimit {
    type Err = InvalidMemoryLimit;

    fn from_str(text: &str) -> Result<Self, InvalidMemoryLimit> {
        let units =
            [("Mi", 1 << 20), ("Gi", 1 << 30), ("M", 1_000_000), ("G", 1_000_000_000), ("", 1)];
        let read =
            |(suffix, unit)| text.strip_suffix(suffix)?.parse::<usize>().ok()?.checked_mul(unit);
        let bytes = units.into_iter().find_map(read).filter(|bytes| *bytes >= 64 << 20);
        bytes.map(Self).ok_or(InvalidMemoryLimit)
    }
}

/// How a client would write the address that a server is bound to.
pub(super) fn reachable(bound: SocketAddr) -> String {
    match bound.ip().is_unspecified() {
        true => format!(
            "{}:{}",
            std::env::var("HOSTNAME").as_deref().unwrap_or("localhost"),
            bound.port()
        ),
        false => bound.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_memory_limit_is_written_as_in_a_container() {
        let read = |text: &str| text.parse().ok().map(|MemoryLimit(bytes)| bytes);
        assert_eq!(["1Gi", "1024Mi", "1073741824"].map(read), [Some(1 << 30); 3]);
        assert_eq!(["2G", "2000M"].map(read), [Some(2_000_000_000); 2]);
        assert_eq!(["", "Gi", "1.5Gi", "-1Gi", "63Mi", "99999999999Gi"].map(read), [None; 6]);
    }
}
