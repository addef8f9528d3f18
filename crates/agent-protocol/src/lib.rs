//! What the controller of EtcdClusters and the agents beside etcd must agree on: their messages, the agents'
//! settings, and what the objects in a backup mean. No I/O.

mod messages;
mod names;
pub mod plan;
pub mod retention;
pub mod schedule;
pub mod settings;

use pawl_api::etcd::Store;

pub use messages::*;

/// A store's identity: its URL and endpoint, since the same URL at another endpoint is another bucket.
pub fn store_address(spec: &Store) -> String {
    let url = spec.url.trim_end_matches('/');
    spec.endpoint
        .as_ref()
        .map_or(url.to_owned(), |it| format!("{url} at {}", it.trim_end_matches('/')))
}
