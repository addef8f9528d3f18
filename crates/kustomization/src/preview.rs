//! What the next pass over a Kustomization would do, for a command. It changes nothing.

use std::sync::Arc;

use pawl_api::kustomize::Kustomization;
use pawl_base::ReconcileError;
use pawl_cluster::{Credentials, inventory};
use pawl_plan::Preview;

use super::KustomizationController;
use super::apply::Applier;
use super::build::Built;
use super::change::{self, leaves_drift};
use super::prune::stale;

impl KustomizationController {
    /// `ks` has the status that it has in the cluster. `None` if it has applied all this, and leaves any drift.
    pub async fn preview(
        &self,
        ks: &Arc<Kustomization>,
        built: Built,
    ) -> Result<Option<Preview>, ReconcileError> {
        let Built { mut objects, redactor, .. } = built;
        let preview = async {
            let status = ks.status.clone().unwrap_or_default();
            if leaves_drift(ks)
                && change::is_applied(&change::id(ks, &change::digest(&objects)), &status)
            {
                return Ok(None);
            }
            let cluster = self.access.connect(&Credentials::of(&**ks)).await?;
            change::prepare(ks, &cluster, &mut objects).await?;
            let ids = Vec::from_iter(objects.iter().map(|object| object.id.clone()));
            let stale =
                stale(ks, &cluster, inventory::objects(status.inventory.as_ref()), &ids).await?;
            let transitions = Applier::new(&cluster, ks, &stale)?
                .preview(&objects, &mut self.sweep(ks, &cluster))
                .await?;
            let mut dropped = Vec::new();
            for id in stale {
                dropped.extend(cluster.find(&id).await?.map(|live| (id, live)));
            }
            Ok(Some(Preview {
                transitions,
                dropped,
                hooks: Vec::new(),
                redactor: redactor.clone(),
            }))
        };
        preview.await.map_err(|error: ReconcileError| ReconcileError {
            message: redactor.redact(&error.message),
            ..error
        })
    }
}
