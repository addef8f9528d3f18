//! The pod that this process runs in.

use pawl_api::Key;
use serde_json::Value;

use super::{Cluster, Error, Resource};

const NAMESPACE_FILE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";

impl Cluster {
    /// `None` if the process is not in a pod, or may not read its pod.
    pub async fn own_pod(&self) -> Result<Option<Value>, Error> {
        let (Ok(namespace), Ok(name)) =
            (std::fs::read_to_string(NAMESPACE_FILE), std::env::var("HOSTNAME"))
        else {
            return Ok(None);
        };
        match self.get(&Resource::PODS, &Key::new(namespace, name)).await {
            Err(error) if !error.is_outage() => Ok(None),
            found => found,
        }
    }
}
