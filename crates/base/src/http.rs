//! HTTP clients, one for each way to reach a server. None follows a redirect.

use std::sync::Arc;

use reqwest::{Client, redirect};
use url::Url;

use crate::tls::{self, Identity, Trust};
use crate::{Cache, ReconcileError, blocking, digest, with_causes};

pub const USER_AGENT: &str = concat!("pawl/", env!("CARGO_PKG_VERSION"));
const MOST_CLIENTS: usize = 64;

/// How to reach a server.
#[derive(Clone, Default)]
pub struct Route {
    pub trust: Trust,
    pub identity: Option<Identity>,
    /// Default: the one that the environment names.
    pub proxy: Option<Url>,
}

pub struct Clients(Cache<Client>);

impl Default for Clients {
    fn default() -> Self {
        Self(Cache::new(MOST_CLIENTS, |_| 1))
    }
}

impl Clients {
    pub async fn get(&self, route: &Route) -> Result<Arc<Client>, ReconcileError> {
        let Route { trust, identity, proxy } = route;
        let key = digest::of_json(&(trust, identity, proxy.as_ref().map(Url::as_str)));
        self.0.get_or_load(&key, build(route.clone(), Client::builder())).await
    }

    /// A client that uses no proxy, for a server on the node itself.
    pub async fn direct(&self) -> Result<Arc<Client>, ReconcileError> {
        self.0.get_or_load("direct", build(Route::default(), Client::builder().no_proxy())).await
    }
}

async fn build(route: Route, builder: reqwest::ClientBuilder) -> Result<Client, ReconcileError> {
    let unusable = |cause: &dyn std::error::Error| {
        let cause = with_causes(cause);
        ReconcileError::authentication(format!("the TLS certificates cannot be used: {cause}"))
    };
    blocking(move || {
        let config = tls::client_config(&route.trust, route.identity.as_ref(), &["h2", "http/1.1"]);
        let builder = builder
            .user_agent(USER_AGENT)
            .redirect(redirect::Policy::none())
            .tls_backend_preconfigured(config.map_err(|error| unusable(&error))?);
        let client = match route.proxy {
            Some(proxy) => reqwest::Proxy::all(proxy).and_then(|it| builder.proxy(it).build()),
            None => builder.build(),
        };
        client.map_err(|error| unusable(&error.without_url()))
    })
    .await
}
