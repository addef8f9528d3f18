//! The way out of a render.

use serde_json::Value;

/// Why a host could not answer.
pub type HostError = Box<dyn std::error::Error + Send + Sync>;

/// What a render may ask of the world outside.
pub trait Host {
    /// The named object, or for an empty `name` the list of them. An empty `namespace` means all of
    /// them. `None` is for what does not exist; an error fails the render.
    fn lookup(
        &self,
        api_version: &str,
        kind: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Value>, HostError>;

    /// The document at an `http` or `https` address that a values schema refers to.
    fn fetch_schema(&self, url: &str) -> Result<Vec<u8>, HostError>;

    /// Whether `getHostByName` may ask DNS. Otherwise it gives nothing, as in Helm.
    fn resolves_names(&self) -> bool {
        false
    }

    /// How far `now` runs ahead of the clock, for a render that is to show what depends on the time.
    fn seconds_ahead(&self) -> u16 {
        0
    }
}

/// A host that finds nothing and fetches nothing.
#[derive(Debug, Clone, Copy)]
pub struct Offline;

impl Host for Offline {
    fn lookup(&self, _: &str, _: &str, _: &str, _: &str) -> Result<Option<Value>, HostError> {
        Ok(None)
    }

    fn fetch_schema(&self, _: &str) -> Result<Vec<u8>, HostError> {
        Err("remote schemas are turned off".into())
    }
}
