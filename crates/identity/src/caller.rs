//! Who asks for a token, and the rule that keeps tenants apart.

use std::any::{Any, type_name};
use std::sync::Arc;

use futures::future::BoxFuture;
use pawl_api::Key;
use pawl_base::http::Route;
use pawl_base::tls::Trust;
use pawl_base::{Expiring, ReconcileError, digest};
use tokio::sync::OnceCell;
use url::Url;

use crate::{Account, Credentials, Identities, ONLY_THE_CONTROLLER, Process};

/// One object's access to tokens.
pub struct Caller {
    pub(crate) identities: Arc<Identities>,
    pub(crate) proxy: Option<Url>,
    /// The object names a proxy and the authority that it trusts, so that proxy can read what is sent.
    is_exposed: bool,
    namespace: String,
    /// The ServiceAccount that the object names.
    named: Option<String>,
    account: OnceCell<Option<Account>>,
}

impl Identities {
    pub fn caller(self: &Arc<Self>, namespace: &str, account: Option<&str>) -> Caller {
        Caller {
            identities: self.clone(),
            proxy: None,
            is_exposed: false,
            namespace: namespace.to_owned(),
            named: account.filter(|name| !name.is_empty()).map(str::to_owned),
            account: OnceCell::new(),
        }
    }
}

impl Caller {
    /// The way by which the object reaches its server. Tokens are asked for through the same proxy.
    pub fn through(self, route: &Route) -> Self {
        let is_exposed = route.trust != Trust::default()
            && route.proxy.as_ref().is_some_and(|it| !self.trusts(it));
        Self { proxy: route.proxy.clone(), is_exposed, ..self }
    }

    pub async fn token<C: Credentials>(&self, credentials: &C) -> Result<C::Token, ReconcileError> {
        Ok(self.expiring(credentials).await?.value)
    }

    /// Boxed, since one token is often traded for another.
    pub(crate) fn expiring<'a, C: Credentials>(
        &'a self,
        credentials: &'a C,
    ) -> BoxFuture<'a, Result<Expiring<C::Token>, ReconcileError>> {
        Box::pin(async move {
            if credentials.is_the_nodes() {
                self.check_borrowing()?;
            }
            let account = if credentials.needs_identity() { self.account().await? } else { None };
            let key = digest::of_json(&(&self.namespace, account, type_name::<C>(), credentials));
            let issue = async {
                let Expiring { value, until } = credentials.issue(self).await?;
                Ok::<_, ReconcileError>(Expiring {
                    value: Arc::new(value) as Arc<dyn Any + Send + Sync>,
                    until,
                })
            };
            let Expiring { value, until } = self.identities.tokens.get(&key, issue).await?;
            let value = value.downcast_ref::<C::Token>().cloned();
            let mixed_up = || ReconcileError::authentication("a cached token is of another type");
            Ok(Expiring { value: value.ok_or_else(mixed_up)?, until })
        })
    }

    /// The ServiceAccount that stands for the object, if any. It may not exist.
    pub fn account_key(&self) -> Option<Key> {
        let name = self.named.as_ref().or(self.identities.settings.default_account.as_ref())?;
        Some(Key::new(&self.namespace, name))
    }

    /// `None` means that the object has the identity of the process.
    pub async fn account(&self) -> Result<Option<&Account>, ReconcileError> {
        let find = async || {
            let Some(key) = self.account_key() else {
                return self.check_borrowing().map(|()| None);
            };
            if self.identities.settings.refuses_accounts {
                return Err(ReconcileError::stalled(
                    "FeatureGateDisabled",
                    "a ServiceAccount's identity needs the feature gate ObjectLevelWorkloadIdentity",
                ));
            }
            let found = self.identities.accounts()?.find(&key).await?;
            let missing = || {
                ReconcileError::authentication(format!("the ServiceAccount {key} does not exist"))
            };
            found.map(Some).ok_or_else(missing)
        };
        Ok(self.account.get_or_try_init(find).await?.as_ref())
    }

    /// Whether the object may use what belongs to the process or its node.
    pub fn check_borrowing(&self) -> Result<(), ReconcileError> {
        let settings = &self.identities.settings;
        Err(ReconcileError::authentication(match settings.process {
            Process::Command => ONLY_THE_CONTROLLER,
            _ if self.is_exposed => {
                "the controller's identity is not used with both a proxy and an authority of the object's own, unless --trusted-cloud-hosts names the proxy"
            }
            _ if settings.default_account.is_some() => {
                "no object may use the controller's identity while there is a default ServiceAccount"
            }
            _ => return Ok(()),
        }))
    }

    /// `hint` says how a pod gets an identity of its own.
    pub(crate) fn check_node_identity(&self, hint: &str) -> Result<(), ReconcileError> {
        if self.identities.settings.process == Process::Agent {
            return Err(ReconcileError::authentication(format!("the pod has no identity: {hint}")));
        }
        self.check_borrowing()
    }
}

impl Account {
    pub(crate) fn key(&self) -> Key {
        Key::new(&self.namespace, &self.name)
    }

    pub(crate) fn annotation(&self, name: &str) -> Option<&str> {
        self.annotations.get(name).map(|it| it.trim()).filter(|it| !it.is_empty())
    }

    pub(crate) fn require(&self, name: &str) -> Result<&str, ReconcileError> {
        self.annotation(name).ok_or_else(|| {
            let key = self.key();
            ReconcileError::authentication(format!(
                "the ServiceAccount {key} has no annotation {name}"
            ))
        })
    }
}
