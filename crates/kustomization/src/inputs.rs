//! What a Kustomization is built from, gathered from the cluster.

use std::sync::Arc;

use pawl_api::Key;
use pawl_api::helm::ValuesKind;
use pawl_api::kustomize::Kustomization;
use pawl_api::source::Artifact;
use pawl_artifact::{Availability, source_of_kustomization};
use pawl_base::memory::{APPLIED_COPIES, Reserved};
use pawl_base::{Data, ReconcileError};
use pawl_cluster::Resource;
use pawl_controller::Subscriptions;
use pawl_fetch::{BuildFiles, RemoteBases};
use pawl_kustomize::WithRemotes;
use pawl_sops::KeyServices;
use pawl_yaml::footprint;

use super::KustomizationController;
use super::build::{self, BUILD_FAILED, BuildInputs, Built};
use super::key_services::Services;

pub(crate) const ARTIFACT_FAILED: &str = "ArtifactFailed";

impl KustomizationController {
    pub(crate) fn artifact(
        &self,
        ks: &Kustomization,
        subscriptions: &mut Subscriptions,
    ) -> Result<Artifact, ReconcileError> {
        let (kind, key) = source_of_kustomization(ks);
        self.options.check_reference(&Key::of(ks), &key)?;
        match self.sources.stores.availability(kind, &key, subscriptions) {
            Availability::Ready(artifact) | Availability::Stale(artifact, _) => Ok(artifact),
            Availability::Pending => {
                Err(ReconcileError::waiting(format!("waiting for {kind} {key}")))
            }
            Availability::Missing => Err(ReconcileError::blocked(
                ARTIFACT_FAILED,
                format!("{kind} {key} does not exist"),
            )),
            Availability::Failed(cause) => Err(ReconcileError::blocked(
                ARTIFACT_FAILED,
                format!("{kind} {key} is not ready: {cause}"),
            )),
        }
    }

    pub(crate) async fn build(
        &self,
        ks: Arc<Kustomization>,
        artifact: &Artifact,
        build_inputs: BuildInputs,
    ) -> Result<Built, ReconcileError> {
        Ok(self.build_reserved(ks, artifact, build_inputs).await?.value)
    }

    /// Builds the objects, and reserves the memory needed to apply them.
    pub(crate) async fn build_reserved(
        &self,
        ks: Arc<Kustomization>,
        artifact: &Artifact,
        build_inputs: BuildInputs,
    ) -> Result<Reserved<Built>, ReconcileError> {
        let files = self.sources.files(artifact).await;
        let (files, gates) = (
            files.map_err(|cause| ReconcileError::transient(ARTIFACT_FAILED, cause))?,
            self.options.feature_gates,
        );
        let namespace = Key::of(&*ks).namespace;
        let services = self.key_services(&ks, &build_inputs);
        let policy = RemoteBases::unless(self.options.no_remote_bases);
        let built = self.sources.fetcher.with_remotes(&namespace, policy, move |remotes, meter| {
            let files = WithRemotes(&BuildFiles(&files, meter), remotes);
            let built =
                build::run(&files, &ks.spec, build_inputs.clone(), services.clone(), gates)?;
            let bytes: usize = built.objects.iter().map(|it| footprint::of_value(it.body())).sum();
            // Ignoring a refusal is safe: `Memory::run` notices it and discards this attempt.
            _ = meter.set_charged(APPLIED_COPIES * bytes);
            Ok(built)
        });
        built.await?.transpose()
    }

    /// A command has none: it would send a token to a server that a pull request names.
    fn key_services(
        &self,
        ks: &Kustomization,
        inputs: &BuildInputs,
    ) -> Option<Arc<dyn KeyServices>> {
        let decryption = inputs.decryption.clone().filter(|_| self.options.home.is_some())?;
        let account = ks.spec.decryption.as_ref()?.service_account_name.as_deref();
        Some(Arc::new(Services::new(
            self.identities.caller(&Key::of(ks).namespace, account),
            decryption,
            ks.spec.wait_timeout().get(),
        )))
    }

    pub(crate) async fn build_inputs(
        &self,
        ks: &Kustomization,
        subscriptions: &mut Subscriptions,
    ) -> Result<BuildInputs, ReconcileError> {
        let (own, mut found) = (Key::of(ks), BuildInputs::default());
        let mut read = async |kind: ValuesKind, key: Key, is_optional: bool| {
            let (home, resource) = (&self.access.home, Resource::of_values(kind));
            subscriptions.add(|waker| home.subscribe(&resource, key.clone(), waker));
            match home.data(kind, &key).await {
                Ok(Some(object)) => Ok(object),
                Ok(None) if is_optional => Ok(Data::default()),
                Ok(None) => Err(ReconcileError::blocked(
                    BUILD_FAILED,
                    format!("{kind} {key} does not exist"),
                )),
                Err(error) => Err(ReconcileError::transient(
                    BUILD_FAILED,
                    format!("cannot read {kind} {key}: {error}"),
                )),
            }
        };
        for source in ks.spec.post_build.iter().flat_map(|post_build| &post_build.substitute_from) {
            found.add_variables(
                source.kind,
                &read(source.kind, own.refer(None, &source.name), source.optional).await?,
            );
        }
        let Some(decryption) = &ks.spec.decryption else { return Ok(found) };
        let at_home =
            |name: &Option<String>| Some(Key::new(self.options.home.as_ref()?, name.as_ref()?));
        let keys = match (&decryption.secret_ref, at_home(&self.options.sops_age_secret)) {
            (Some(secret), _) => {
                read(ValuesKind::Secret, own.refer(None, &secret.name), false).await?
            }
            (None, Some(shared)) => {
                let shared = read(ValuesKind::Secret, shared, false).await?;
                let age = shared
                    .iter()
                    .filter(|(name, _)| name.to_ascii_lowercase().ends_with(".agekey"));
                age.map(|(name, it)| (name.to_owned(), it.to_vec())).collect()
            }
            // A command then has no key at all, and leaves everything encrypted.
            (None, None) if self.options.home.is_none() => return Ok(found),
            (None, None) => Data::default(),
        };
        found.set_keys(&keys);
        if let Some(key) = at_home(&self.options.sops_vault_configmap) {
            let config = read(ValuesKind::ConfigMap, key, true).await?;
            found.decryption.get_or_insert_default().vault_config =
                config.get("config.yaml").map(<[u8]>::to_vec);
        }
        Ok(found)
    }
}
