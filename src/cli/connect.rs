//! Finding the cluster, as kubectl does.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig};

#[derive(clap::Args)]
pub(super) struct Connection {
    /// The kubeconfig file [default: $KUBECONFIG, then ~/.kube/config, then the pod's ServiceAccount]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context [default: the current one]
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// The namespace [default: the context's]
    #[arg(short, long, global = true, value_name = "NAME")]
    pub(super) namespace: Option<String>,
}

impl Connection {
    /// The client's default namespace is the one that the command is about.
    pub(super) async fn client(&self) -> Result<kube::Client> {
        let options =
            KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let is_named = self.context.is_some()
            || std::env::var_os("KUBECONFIG").is_some_and(|path| !path.is_empty());
        let config = match &self.kubeconfig {
            Some(file) => {
                Config::from_custom_kubeconfig(Kubeconfig::read_from(file)?, &options).await
            }
            None => Config::from_kubeconfig(&options).await,
        };
        let mut config = match config {
            // Fall back to the in-cluster config only if the user named no kubeconfig or context.
            Err(error) if !is_named && self.kubeconfig.is_none() => {
                Config::incluster().map_err(|_| error)
            }
            config => config,
        }
        .context("cannot find a cluster; pass --kubeconfig or set KUBECONFIG")?;
        config.connect_timeout = Some(Duration::from_secs(10));
        if let Some(namespace) = &self.namespace {
            config.default_namespace.clone_from(namespace);
        }
        Ok(pawl_cluster::connect(config)?)
    }
}
