//! The ExternalArtifacts that this process publishes itself.

use jiff::Timestamp;
use pawl_api::Key;
use pawl_api::meta::ConditionStatus::True;
use pawl_api::meta::generation;
use pawl_api::source::ExternalArtifact;
use pawl_base::{ReconcileError, digest};
use pawl_controller::{ConditionType, Conditions, Subscriptions};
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
        let (revision, mut status) =
            (digest::of_json(&files), source.status.clone().unwrap_or_default());
        let artifact = match status.artifact.take() {
            Some(old)
                if old.revision == revision
                    && old.url == self.artifacts.url(&old.path)
                    && self.artifacts.is_intact(&old).await =>
            {
                old
            }
            old => {
                let stored = async {
                    let scratch = self.artifacts.scratch();
                    let staged = scratch.stage(|sink| {
                        let mut packed = Files::default();
                        let inserted = files
                            .iter()
                            .try_for_each(|(path, text)| packed.insert(path, File::plain(*text)));
                        inserted.map_err(std::io::Error::other).and_then(|()| packed.pack(sink))
                    });
                    let (folder, name) =
                        (folder(&Key::of(source)), format!("{}.tar.gz", digest::hex_of(&revision)));
                    self.artifacts
                        .publish(&folder, &name, &revision, staged.await?, old.as_ref())
                        .await
                };
                let failed = |error| {
                    ReconcileError::transient(
                        "StorageOperationFailed",
                        format!("cannot store an artifact: {error}"),
                    )
                };
                stored.await.map_err(failed)?
            }
        };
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
