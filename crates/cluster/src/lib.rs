//! Objects of any kind in a cluster: read, apply, delete, and judge their health.

mod access;
mod accounts;
mod adopt;
mod apply;
mod client;
pub mod deep_json;
mod definitions;
mod delete;
mod diagnose;
pub mod difference;
mod discovery;
mod error;
mod expression;
mod finalizer;
mod follow;
mod health;
mod hook;
mod ignored;
pub mod inventory;
mod json;
mod object;
mod own_pod;
pub mod pod;
mod recreate;
mod remote;
mod request;
mod strategy;
mod throttle;
mod tunnel;
mod wait;
pub mod wake;
mod watches;
mod workarounds;
pub mod workload;

use std::sync::Arc;

use http::HeaderValue;
use pawl_api::Key;
use pawl_base::truncate;

use crate::wake::{Match, Subscription, Waker};
use throttle::Throttle;

pub use access::{Access, Credentials};
pub use apply::{Applied, ApplyOptions, FieldManager};
pub use client::connect;
pub use diagnose::label_selector;
pub use discovery::Resource;
pub use error::Error;
pub use expression::Expression;
pub use finalizer::{finalizer_addition, finalizer_removal, has_finalizer};
pub use health::{CustomCheck, Health, HealthRules};
pub use ignored::IgnoredFields;
pub use json::{condition, items, text};
pub use object::{MissingField, Object, ObjectId};
pub use recreate::can_recreate;
pub use request::{Detail, Patch};
pub use tunnel::exchange;
pub use wait::{Goal, Progress, WaitError};

/// The limit on concurrent requests to one API server, not counting watches.
const MOST_REQUESTS: usize = 32;
/// How much of an owner's name is sure to start its pods' names, since Kubernetes truncates long names.
const STABLE_PREFIX: usize = 40;

/// A client for one cluster, acting as one user.
#[derive(Clone)]
pub struct Cluster {
    shared: Arc<Shared>,
    in_flight: Arc<Throttle>,
    impersonated: Option<HeaderValue>,
    manager: FieldManager,
}

/// What all users of a cluster share. None of it holds an object's content.
struct Shared {
    client: kube::Client,
    explaining: throttle::BackgroundLimiter,
    discovery: discovery::Discovery,
    watches: watches::Watches,
}

impl Cluster {
    pub fn new(client: kube::Client) -> Self {
        let shared = Shared {
            watches: watches::Watches::new(client.clone()),
            client,
            explaining: throttle::BackgroundLimiter::new(),
            discovery: discovery::Discovery::default(),
        };
        let in_flight = Arc::new(Throttle::new(MOST_REQUESTS));
        Self {
            shared: Arc::new(shared),
            in_flight,
            impersonated: None,
            manager: FieldManager::Helm,
        }
    }

    /// The same cluster, with only the rights of a ServiceAccount.
    pub(crate) fn as_service_account(&self, account: &Key) -> Result<Self, Error> {
        let user = format!("system:serviceaccount:{}:{}", account.namespace, account.name);
        let header =
            HeaderValue::try_from(user).map_err(|_| Error::BadName(account.name.clone()))?;
        Ok(Self { impersonated: Some(header), ..self.clone() })
    }

    /// The same cluster, with the controller's own rights or those of the kubeconfig.
    pub fn without_impersonation(&self) -> Self {
        Self { impersonated: None, ..self.clone() }
    }

    /// The same cluster, with another field manager for writes.
    pub fn as_manager(&self, manager: FieldManager) -> Self {
        Self { manager, ..self.clone() }
    }

    /// The same cluster, with a separate limit on concurrent requests, so that other callers cannot delay these.
    pub fn with_own_limit(&self, most_requests: usize) -> Self {
        Self { in_flight: Arc::new(Throttle::new(most_requests)), ..self.clone() }
    }

    pub fn manager(&self) -> FieldManager {
        self.manager
    }

    /// Wakes `waker` whenever the object may have changed. Subscribe first, then read.
    pub fn subscribe(&self, resource: &Resource, key: Key, waker: &Waker) -> Subscription {
        self.shared.watches.subscribe(resource, Match::Exact, key, waker)
    }

    /// Like [`Self::subscribe`], for the objects whose names start with `owner`'s, such as a workload's pods.
    pub fn subscribe_by_name_prefix(
        &self,
        resource: &Resource,
        owner: &Key,
        waker: &Waker,
    ) -> Subscription {
        let prefix = Key::new(&owner.namespace, truncate(&owner.name, STABLE_PREFIX));
        self.shared.watches.subscribe(resource, Match::Prefix, prefix, waker)
    }
}
