//! The agents' settings, which are a Secret of each shard.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{Secret, ServiceAccount};
use pawl_agent_protocol::schedule::{parse_schedule, schedule};
use pawl_agent_protocol::settings::{Credentials, Keys, Settings, WithKeys};
use pawl_api::Key;
use pawl_api::etcd::{EtcdCluster, Store};
use pawl_base::{Data, ReconcileError};
use serde_json::json;

use super::layout::Shard;
use super::owned::{Owner, id_of};

const FILE: &str = "settings.json";

/// Reads the stores' Secrets. `restoreFrom` is skipped once every shard has begun, so its Secrets may then be deleted.
pub(crate) async fn gather(owner: &Owner<'_>, has_begun: bool) -> Result<Settings, ReconcileError> {
    let (EtcdCluster { spec, .. }, mut settings) = (owner.etcd, Settings::default());
    // A pod cannot be made without its ServiceAccount, so a rollout would take a member down for good.
    let stores =
        spec.backup.iter().map(|it| &it.store).chain(spec.restore_from.iter().map(|it| &it.store));
    if let Some(name) = stores.filter_map(|it| it.service_account_name.as_ref()).next() {
        let id = id_of::<ServiceAccount>(Key::of(owner.etcd).refer(None, name));
        if owner.cluster.find(&id).await?.is_none() {
            let message = format!(
                "the pods are to run as the ServiceAccount {}, which does not exist",
                id.key()
            );
            return Err(ReconcileError::transient("ServiceAccountNotFound", message));
        }
    }
    if let Some(mut backup) = spec.backup.clone() {
        let invalid = |field, why| {
            ReconcileError::stalled("InvalidSchedule", format!("spec.backup.{field}: {why}"))
        };
        schedule(&backup).map_err(|why| invalid("fullSchedule", why))?;
        let rehearsals = backup.verify_schedule.as_deref().map(parse_schedule);
        rehearsals.transpose().map_err(|why| invalid("verifySchedule", why))?;
        let credentials = credentials(owner, &mut backup.store).await?;
        settings.backup = Some(WithKeys { spec: backup, credentials });
    }
    if let Some(mut origin) = spec.restore_from.clone().filter(|_| !has_begun) {
        let mut credentials = credentials(owner, &mut origin.store).await?;
        if origin.snapshot_only || origin.snapshot_file.is_some() {
            credentials.guard();
        }
        settings.restore_from = Some(WithKeys { spec: origin, credentials });
    }
    Ok(settings)
}

async fn credentials(owner: &Owner<'_>, store: &mut Store) -> Result<Credentials, ReconcileError> {
    let entries = match &store.secret_ref {
        Some(secret) => owner.read_secret(&secret.name, &[]).await?,
        None => Default::default(),
    };
    // An agent that knows no identities could not read its settings without this field, and would not start etcd.
    store.secret_ref.get_or_insert_default();
    let keys = entries
        .into_iter()
        .filter_map(|(name, value)| Some((name, String::from_utf8(value.0).ok()?)));
    let mut credentials = Credentials::new(keys.collect());
    if let Some(encryption) = &store.encryption {
        credentials.age_keys = age_keys(owner, &encryption.secret_ref.name).await?;
        credentials.guard();
    }
    Ok(credentials)
}

async fn age_keys(owner: &Owner<'_>, name: &str) -> Result<Keys, ReconcileError> {
    let entries = owner.read_secret(name, &[]).await?;
    let files = entries.iter().map(|(name, value)| (name.as_str(), &value.0[..]));
    pawl_sops::AgeKeys::from_secret(files.clone()).map_err(|error| {
        let key = Key::of(owner.etcd).refer(None, name);
        ReconcileError::transient("SecretUnusable", format!("Secret {key}: {error}"))
    })?;
    let files = files.filter(|(name, _)| name.ends_with(".agekey"));
    Ok(files.map(|(name, text)| (name.into(), String::from_utf8_lossy(text).into())).collect())
}

pub(crate) async fn write(
    owner: &Owner<'_>,
    shard: &Shard<'_>,
    settings: &Settings,
) -> Result<(), ReconcileError> {
    let mut settings = if shard.is_ephemeral() { Settings::default() } else { settings.clone() };
    shard.name.clone_into(&mut settings.shard);
    let file = ByteString(json!(settings).to_string().into_bytes());
    let id = id_of::<Secret>(shard.part("agent"));
    owner.ensure(&id, json!({ "data": { FILE: file } })).await.map(drop)
}

/// Stops unencrypted backups when the spec asks for `encryption` but new settings cannot be gathered. The agents would
/// otherwise go on with their old settings.
pub(crate) async fn stop_plain_uploads(
    owner: &Owner<'_>,
    shard: &Shard<'_>,
) -> Result<(), ReconcileError> {
    let backup = owner.etcd.spec.backup.as_ref();
    let Some(encryption) = backup.and_then(|it| it.store.encryption.clone()) else { return Ok(()) };
    let stored = owner.find(&id_of::<Secret>(shard.part("agent"))).await?;
    let read = |secret| serde_json::from_slice::<Settings>(Data::of(&secret).ok()?.get(FILE)?).ok();
    // An agent that cannot read its settings uploads nothing.
    let Some(mut settings) = stored.and_then(read) else { return Ok(()) };
    match settings.backup.as_mut().filter(|it| it.spec.store.encryption.is_none()) {
        Some(backup) => {
            backup.spec.store.encryption = Some(encryption);
            backup.credentials.guard();
            write(owner, shard, &settings).await
        }
        None => Ok(()),
    }
}
