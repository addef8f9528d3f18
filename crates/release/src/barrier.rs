//! Keeps a release from acting on a mix of two commits, such as the old chart with the new values.

use pawl_api::Key;
use pawl_api::helm::ChartKind;
use pawl_artifact::ApplyBarrier;
use pawl_base::ReconcileError;

use super::inputs::Inputs;
use super::inputs::chart::chart_object;
use super::pass::Pass;

impl Pass<'_> {
    /// Whether the inputs are what the parent Kustomization left after a complete apply.
    ///
    /// The inputs were read before the Kustomization was seen idle, and are read again afterwards. If both reads agree,
    /// the cluster held these inputs at that moment. The second read asks the API server, as watches lag.
    pub(crate) async fn inputs_are_consistent(
        &mut self,
        inputs: &Inputs,
    ) -> Result<bool, ReconcileError> {
        let controller = self.controller;
        let Some((barrier, owner)) =
            controller.barrier.as_ref().zip(ApplyBarrier::owner(&*self.release))
        else {
            return Ok(true);
        };
        if self.report.has_attempted(inputs) {
            return Ok(true);
        }
        // A new chart from the Kustomization's own source belongs to a commit that must be applied first.
        let is_new_chart = self
            .report
            .status
            .last_attempted_revision
            .as_ref()
            .is_some_and(|it| *it != inputs.chart.version);
        let chart = chart_object(&self.release)
            .filter(|(kind, _)| is_new_chart && *kind == ChartKind::HelmChart);
        let source = chart.and_then(|(_, key)| {
            let reference = controller.sources.stores.charts.get(&key)?.spec.source_ref.clone();
            Some((reference.kind.into(), key.refer(None, &reference.name)))
        });
        if barrier.is_changing(&owner, source.as_ref(), self.subscriptions) {
            return Err(ReconcileError::waiting(format!(
                "waiting for Kustomization {owner} to finish applying"
            )));
        }
        let Some(present) = controller.store.fetch(&Key::of(&*self.release)).await? else {
            return Ok(false);
        };
        if let Some((kind, key)) = chart_object(&present) {
            controller.sources.stores.fetch(kind.into(), &key).await?;
        }
        Ok(controller.inputs(present, self.subscriptions).await?.fingerprint == inputs.fingerprint)
    }
}
