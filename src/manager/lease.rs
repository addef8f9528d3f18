//! Leader election by a Lease. Durations are measured locally, so clocks need not agree.
//!
//! kube has no election of its own. This one also gives up at a fixed time after its last renewal, even if a request
//! hangs, so that two leaders never write at once.

use std::time::Duration;

use anyhow::{Context, anyhow};
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{Api, ObjectMeta, PostParams};
use tokio::time::{Instant, sleep, timeout, timeout_at};

/// How long a Lease must stay unchanged before another replica may take it.
const DURATION: Duration = Duration::from_secs(15);
/// A leader stops this long after its last renewal, well before `DURATION` lets another take over.
const DEADLINE: Duration = Duration::from_secs(10);
const PERIOD: Duration = Duration::from_secs(2);

pub(super) struct Election {
    leases: Api<Lease>,
    name: String,
    identity: String,
}

impl Election {
    pub(super) fn new(client: kube::Client, name: String) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "pawl".to_owned());
        let identity =
            format!("{host}_{}_{:x}", std::process::id(), Timestamp::now().subsec_nanosecond());
        Self { leases: Api::default_namespaced(client), name, identity }
    }

    /// Waits until this process holds the Lease, and returns the time at which its term began.
    pub(super) async fn win(&self) -> Instant {
        tracing::info!(lease = self.name, "waiting for the Lease");
        let mut seen = (None, Instant::now());
        loop {
            let began = Instant::now();
            let attempt = async {
                let lease = self.leases.get_opt(&self.name).await?;
                let version = lease.as_ref().and_then(|it| it.metadata.resource_version.clone());
                if version != seen.0 {
                    seen = (version, Instant::now());
                }
                let is_free = holder(lease.as_ref()).is_none_or(|it| it == self.identity)
                    || seen.1.elapsed() >= DURATION;
                if is_free { self.write(lease).await.map(|()| true) } else { Ok(false) }
            };
            match timeout(PERIOD * 2, attempt).await {
                Ok(Ok(true)) => return began,
                Ok(Err(error)) => tracing::warn!(%error, "cannot take the Lease"),
                Ok(Ok(false)) | Err(_) => {}
            }
            sleep(PERIOD).await;
        }
    }

    /// Renews until the Lease is lost, and then says why.
    pub(super) async fn keep(&self, mut renewed: Instant) -> anyhow::Error {
        loop {
            let renewal = async {
                sleep(PERIOD).await;
                let (began, lease) = (Instant::now(), self.leases.get_opt(&self.name).await?);
                match holder(lease.as_ref()) == Some(&self.identity) {
                    true => self.write(lease).await.map(|()| Some(began)),
                    false => Ok(None),
                }
            };
            match timeout_at(renewed + DEADLINE, renewal).await {
                Ok(Ok(Some(began))) => renewed = began,
                Ok(Ok(None)) => return anyhow!("lost the Lease {}", self.name),
                Ok(Err(error)) => tracing::warn!(%error, "cannot renew the Lease"),
                Err(_) => return anyhow!("could not renew the Lease {} in time", self.name),
            }
        }
    }

    /// Lets another take over at once. All work must have stopped.
    pub(super) async fn resign(&self) -> anyhow::Result<()> {
        let resign = async {
            let lease = self.leases.get_opt(&self.name).await?;
            if let Some(mut lease) = lease.filter(|it| holder(Some(it)) == Some(&self.identity)) {
                lease.spec.get_or_insert_default().holder_identity = None;
                self.leases.replace(&self.name, &PostParams::default(), &lease).await?;
            }
            Ok(())
        };
        timeout(PERIOD * 2, resign).await.context("no answer")?
    }

    /// Fails if someone else has written the Lease since it was read.
    async fn write(&self, present: Option<Lease>) -> kube::Result<()> {
        let (now, is_ours) =
            (MicroTime(Timestamp::now()), holder(present.as_ref()) == Some(&self.identity));
        let new = || Lease {
            metadata: ObjectMeta { name: Some(self.name.clone()), ..ObjectMeta::default() },
            spec: None,
        };
        let (exists, mut lease) = (present.is_some(), present.unwrap_or_else(new));
        let before = lease.spec.take().unwrap_or_default();
        lease.spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: DURATION.as_secs().try_into().ok(),
            acquire_time: before.acquire_time.filter(|_| is_ours).or(Some(now.clone())),
            renew_time: Some(now),
            lease_transitions: Some(
                before.lease_transitions.map_or(0, |count| count.saturating_add((!is_ours).into())),
            ),
            ..LeaseSpec::default()
        });
        match exists {
            true => self.leases.replace(&self.name, &PostParams::default(), &lease).await.map(drop),
            false => self.leases.create(&PostParams::default(), &lease).await.map(drop),
        }
    }
}

fn holder(lease: Option<&Lease>) -> Option<&str> {
    lease?.spec.as_ref()?.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}
