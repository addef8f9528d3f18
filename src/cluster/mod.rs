//! Objects of any kind in a cluster: read, apply, delete, and judge their health.

mod access;
mod adopt;
mod apply;
mod client;
mod coax;
mod definitions;
mod delete;
mod diagnose;
pub(crate) mod difference;
mod discovery;
mod error;
mod expression;
mod health;
mod hook;
mod ignored;
pub(crate) mod inventory;
mod json;
mod object;
mod own_pod;
mod recreate;
mod remote;
mod request;
mod strategy;
mod throttle;
mod tunnel;
mod wait;
mod watches;

use std::sync::Arc;

use http::HeaderValue;

pub(crate) use access::{Access, Credentials};
pub(crate) use apply::{Applied, ApplyOptions, FieldManager};
pub(crate) use client::connect;
pub(crate) use diagnose::{label_selector, lost_node, pod_trouble};
pub(crate) use discovery::Resource;
pub(crate) use error::Error;
pub(crate) use expression::Expression;
pub(crate) use health::{CustomCheck, Health, HealthRules};
pub(crate) use ignored::IgnoredFields;
pub(crate) use json::{condition, items, text};
pub(crate) use object::{Object, ObjectId};
pub(crate) use recreate::can_recreate;
pub(crate) use request::Detail;
pub(crate) use throttle::Throttle;
pub(crate) use tunnel::exchange;
pub(crate) use wait::{Goal, Progress, WaitError};

use crate::runtime::Key;
use crate::runtime::truncate;
use crate::runtime::wake::{Match, Subscription, Waker};

/// Requests in flight to one API server, watches aside.
const MOST_REQUESTS: usize = 32;
/// Kubernetes shortens a long name before it adds a pod's suffix.
const STABLE_PREFIX: usize = 40;

/// A cluster, as one user sees it.
#[derive(Clone)]
pub(crate) struct Cluster {
    shared: Arc<Shared>,
    impersonated: Option<HeaderValue>,
    manager: FieldManager,
}

/// What all users of a cluster share. None of it holds an object's content.
struct Shared {
    client: kube::Client,
    in_flight: Throttle,
    explaining: throttle::Sideline,
    discovery: discovery::Discovery,
    watches: watches::Watches,
}

impl Cluster {
    pub(crate) fn new(client: kube::Client) -> Self {
        let shared = Shared {
            watches: watches::Watches::new(client.clone()),
            client,
            in_flight: Throttle::new(MOST_REQUESTS),
            explaining: throttle::Sideline::new(),
            discovery: discovery::Discovery::default(),
        };
        Self { shared: Arc::new(shared), impersonated: None, manager: FieldManager::Helm }
    }

    /// The same cluster, with only the rights of a ServiceAccount.
    pub(crate) fn as_service_account(&self, account: &Key) -> Result<Self, Error> {
        let user = format!("system:serviceaccount:{}:{}", account.namespace, account.name);
        let header =
            HeaderValue::try_from(user).map_err(|_| Error::BadName(account.name.clone()))?;
        Ok(Self { impersonated: Some(header), ..self.clone() })
    }

    /// The same cluster, with the controller's own rights or those of the kubeconfig.
    pub(crate) fn without_impersonation(&self) -> Self {
        Self { impersonated: None, ..self.clone() }
    }

    /// The same cluster, written to under another name.
    pub(crate) fn as_manager(&self, manager: FieldManager) -> Self {
        Self { manager, ..self.clone() }
    }

    /// Wakes `waker` whenever the object may have changed. Subscribe first, then read.
    pub(crate) fn subscribe(&self, resource: &Resource, key: Key, waker: &Waker) -> Subscription {
        self.shared.watches.subscribe(resource, Match::Exact, key, waker)
    }

    /// The same for the objects that are named after `owner`.
    pub(crate) fn subscribe_to_offspring(
        &self,
        resource: &Resource,
        owner: &Key,
        waker: &Waker,
    ) -> Subscription {
        let prefix = Key::new(&owner.namespace, truncate(&owner.name, STABLE_PREFIX));
        self.shared.watches.subscribe(resource, Match::Prefix, prefix, waker)
    }
}
