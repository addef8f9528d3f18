//! The ExternalArtifacts that this process publishes itself.

use jiff::Timestamp;
use pawl_api::Key;
use pawl_api::meta::ConditionStatus::True;
use pawl_api::meta::generation;
use pawl_api::source::{Artifact, ExternalArtifact};
use pawl_base::{ReconcileError, digest};
use pawl_controller::{ConditionType, Conditions, Subscriptions};
use pawl_fetch::StagedFile;
use pawl_fetch::files::{File, Files};

use super::{SourceKind, Sources};
use crate::storage::Folder;

impl Sources {
    /// Publishes `files` as the source's artifact, unless it is up to date. The caller is woken if its file is lost.
    pub async fn publish(
        &self,
        source: &ExternalArtifact,
        files: &'static [(&str, &str)],
        subscriptions: &mut Subscriptions,
    ) -> Result<(), ReconcileError> {
        let revision = digest::of_json(&files);
        let artifact = match self.intact(source).await.filter(|old| old.revision == revision) {
            Some(old) => old,
            None => {
                let staged = self
                    .artifacts
                    .scratch()
                    .stage(|sink| {
                        let mut packed = Files::default();
                        let inserted = files
                            .iter()
                            .try_for_each(|(path, text)| packed.insert(path, File::plain(*text)));
                        inserted.map_err(std::io::Error::other).and_then(|()| packed.pack(sink))
                    })
                    .await;
                self.store(source, &revision, staged.map_err(ReconcileError::storage)?).await?
            }
        };
        self.announce(source, artifact, subscriptions).await
    }

    /// The source's artifact, if this process has its file and serves it at that URL.
    pub async fn intact(&self, source: &ExternalArtifact) -> Option<Artifact> {
        let artifact = source.status.as_ref()?.artifact.clone()?;
        let is_ours = artifact.url == self.artifacts.url(&artifact.path);
        (is_ours && self.artifacts.is_intact(&artifact).await).then_some(artifact)
    }

    /// Puts a file into the source's folder. Nobody uses it before it is announced.
    pub async fn store(
        &self,
        source: &ExternalArtifact,
        revision: &str,
        staged: StagedFile,
    ) -> Result<Artifact, ReconcileError> {
        let (folder, name) =
            (folder(&Key::of(source)), format!("{}.tar.gz", digest::hex_of(&staged.digest)));
        let old = source.status.as_ref().and_then(|it| it.artifact.as_ref());
        self.artifacts
            .publish(&folder, &name, revision, staged, old)
            .await
            .map_err(ReconcileError::storage)
    }

    /// Writes the source's status. The caller is woken if the artifact's file is lost.
    pub async fn announce(
        &self,
        source: &ExternalArtifact,
        artifact: Artifact,
        subscriptions: &mut Subscriptions,
    ) -> Result<(), ReconcileError> {
        let (revision, mut status) =
            (artifact.revision.clone(), source.status.clone().unwrap_or_default());
        subscriptions.add(|waker| self.artifacts.on_loss(&artifact, waker));
        status.artifact = Some(artifact);
        let mut conditions = Conditions {
            list: &mut status.conditions,
            generation: generation(source),
            now: Timestamp::now(),
        };
        conditions.set(
            ConditionType::Ready,
            True,
            "Succeeded",
            &format!("stored artifact for revision '{revision}'"),
        );
        if source.status.as_ref() != Some(&status) {
            self.stores.external.write_status(source, &status).await?;
        }
        Ok(())
    }

    pub async fn withdraw(&self, source: &Key) {
        if let Err(error) = self.artifacts.remove(&folder(source)).await {
            tracing::warn!(%error, "cannot tidy the storage folder");
        }
    }
}

fn folder(source: &Key) -> Folder {
    Folder::of(SourceKind::ExternalArtifact, source)
}
