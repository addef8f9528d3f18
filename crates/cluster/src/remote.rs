//! Other clusters, reached through a kubeconfig that a tenant supplied, or with a cloud identity.

use std::sync::Arc;
use std::time::Duration;

use kube::client::Body;
use kube::config::{KubeConfigOptions, Kubeconfig};
use pawl_base::{Cache, ReconcileError, digest};
use pawl_identity::{Caller, RemoteCluster};

use super::Cluster;

const MOST_CLUSTERS: usize = 256;
const LARGEST_PARSED: usize = 8 << 20;
/// Short, since each request is tried four times and the status should soon report an unreachable cluster.
const TIME_TO_CONNECT: Duration = Duration::from_secs(5);

/// No variant quotes the kubeconfig: it holds credentials.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("it is not a valid kubeconfig")]
    Malformed,
    #[error(
        "it uses {0}, which would run a program or read a file in the controller; embed the credentials instead"
    )]
    Unsafe(&'static str),
    #[error("it sets insecure-skip-tls-verify; give certificate-authority-data instead")]
    Insecure,
    #[error("it has no current context with a usable server and credentials")]
    Unusable,
}

/// One connection for each distinct kubeconfig, so that its users share discovery and watches.
pub(crate) struct Remotes(Cache<Cluster>);

impl Remotes {
    pub(crate) fn new() -> Self {
        Self(Cache::new(MOST_CLUSTERS, |_| 1))
    }

    pub(crate) async fn connect(&self, kubeconfig: &[u8]) -> Result<Cluster, Error> {
        let load = async {
            let options = KubeConfigOptions::default();
            let config = kube::Config::from_custom_kubeconfig(read(kubeconfig)?, &options).await;
            let mut config = config.map_err(|_| Error::Unusable)?;
            config.connect_timeout = Some(TIME_TO_CONNECT);
            let client = super::connect(config).map_err(|_| Error::Unusable)?;
            Ok(Cluster::new(client))
        };
        self.0.get_or_load(&digest::of(kubeconfig), load).await.map(Arc::unwrap_or_clone)
    }

    /// Each request takes the token from the cache, so that a wait can outlast it.
    pub(crate) async fn connect_as(
        &self,
        namespace: &str,
        caller: Caller,
        remote: RemoteCluster,
    ) -> Result<Cluster, ReconcileError> {
        let endpoint = remote.endpoint(&caller).await?;
        // Fail now with the cause, and not later as if the cluster were down.
        caller.token(&remote).await?;
        let key = digest::of_json(&(
            namespace,
            caller.account().await?,
            &remote,
            endpoint.url.as_str(),
            &endpoint.authority,
        ));
        let load = async {
            let mut config = kube::Config::new(
                endpoint.url.as_str().parse().map_err(ReconcileError::authentication)?,
            );
            config.connect_timeout = Some(TIME_TO_CONNECT);
            if let Some(authority) = &endpoint.authority {
                let blocks = pem::parse_many(authority).ok().filter(|it| !it.is_empty());
                let blocks =
                    blocks.ok_or_else(|| ReconcileError::authentication("ca.crt is not in PEM"))?;
                config.root_cert = Some(blocks.into_iter().map(pem::Pem::into_contents).collect());
            }
            let (plain, login) = (
                super::connect(config).map_err(ReconcileError::authentication)?,
                Arc::new((caller, remote)),
            );
            let logged_in =
                tower::service_fn(move |request| send(plain.clone(), login.clone(), request));
            Ok(Cluster::new(kube::Client::new(logged_in, "default")))
        };
        self.0.get_or_load(&key, load).await.map(Arc::unwrap_or_clone)
    }
}

async fn send(
    client: kube::Client,
    login: Arc<(Caller, RemoteCluster)>,
    mut request: http::Request<Body>,
) -> kube::Result<http::Response<Body>> {
    let token =
        login.0.token(&login.1).await.map_err(|error| kube::Error::Service(error.into()))?;
    let header = http::HeaderValue::try_from(format!("Bearer {token}"));
    let mut header = header.map_err(|error| kube::Error::Service(error.into()))?;
    header.set_sensitive(true);
    request.headers_mut().insert(http::header::AUTHORIZATION, header);
    client.send(request).await
}

fn read(text: &[u8]) -> Result<Kubeconfig, Error> {
    // YAML aliases can expand a small file into a huge document, so check the expanded size first.
    if pawl_yaml::footprint::of_documents(text) > LARGEST_PARSED {
        return Err(Error::Malformed);
    }
    let json = pawl_yaml::to_json(text).map_err(|_| Error::Malformed)?;
    let config: Kubeconfig = serde_json::from_value(json).map_err(|_| Error::Malformed)?;
    for user in config.auth_infos.iter().filter_map(|named| named.auth_info.as_ref()) {
        let unsafe_fields = [
            ("exec", user.exec.is_some()),
            ("auth-provider", user.auth_provider.is_some()),
            ("tokenFile", user.token_file.is_some()),
            ("client-certificate", user.client_certificate.is_some()),
            ("client-key", user.client_key.is_some()),
        ];
        if let Some((field, _)) = unsafe_fields.into_iter().find(|(_, is_set)| *is_set) {
            return Err(Error::Unsafe(field));
        }
    }
    for cluster in config.clusters.iter().filter_map(|named| named.cluster.as_ref()) {
        if cluster.certificate_authority.is_some() {
            return Err(Error::Unsafe("certificate-authority"));
        }
        if cluster.insecure_skip_tls_verify == Some(true) {
            return Err(Error::Insecure);
        }
    }
    Ok(config)
}
