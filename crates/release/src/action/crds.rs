//! The CRDs in a chart's crds folder. They are not part of any revision, and are never deleted.

use std::sync::Arc;

use pawl_api::helm::CrdPolicy;
use pawl_base::memory::{Meter, Reserved};
use pawl_chart::{Chart, Values};
use pawl_cluster::{ApplyOptions, Object, ObjectId};
use serde_json::Value;

use super::{ActionContext, ActionError};
use crate::generated_chart::origin_labels;
use crate::manifest;
use crate::render_error::RenderError;

impl ActionContext<'_> {
    /// Returns the CRDs' names.
    pub(super) async fn apply_crds(
        &mut self,
        chart: &Arc<Chart>,
        values: &Values,
        policy: CrdPolicy,
    ) -> Result<Vec<String>, ActionError> {
        if policy == CrdPolicy::Skip {
            return Ok(Vec::new());
        }
        let Reserved { value: objects, reservation: _held } = self.crds_of(chart, values).await?;
        let (mut applied, mut outdated) = (Vec::new(), Vec::new());
        for object in &objects {
            let refused = |error| ActionError::at(format!("cannot apply {}", object.id), error);
            match (self.cluster.find(&object.id).await.map_err(refused)?, policy) {
                (Some(live), CrdPolicy::Create) => {
                    let dry_run = self
                        .cluster
                        .apply(object, ApplyOptions { dry_run: true, lenient: true })
                        .await;
                    if dry_run.is_ok_and(|would_be| would_be.live["spec"] != live["spec"]) {
                        outdated.push(object.id.name.clone());
                    }
                }
                (live, _) => {
                    if let Some(live) = live {
                        self.cluster.adopt_fields(&object.id, &live).await.map_err(refused)?;
                    }
                    let result = self
                        .cluster
                        .apply(object, ApplyOptions { dry_run: false, lenient: true })
                        .await;
                    applied.push((object.id.clone(), result.map_err(refused)?.live));
                }
            }
        }
        if !outdated.is_empty() {
            let message = format!(
                "the chart's CRDs differ from those in the cluster, which were left as they are: {}. \
                 Set `crds: CreateReplace` to update them",
                outdated.join(", ")
            );
            self.warn("CRDsOutdated", message);
        }
        applied.retain(|(id, _)| id.is_crd());
        self.await_crds(applied).await?;
        Ok(objects
            .into_iter()
            .filter(|object| object.id.is_crd())
            .map(|object| object.id.name)
            .collect())
    }

    pub(crate) async fn crds_of(
        &self,
        chart: &Arc<Chart>,
        values: &Values,
    ) -> Result<Reserved<Vec<Object>>, ActionError> {
        let (chart, values) = (chart.clone(), values.clone());
        let parsed = self.within_budget(move |meter| read(&chart, &values, meter)).await?;
        let mut objects =
            parsed.transpose().map_err(|error| ActionError::Failed(error.to_string()))?;
        self.cluster.set_namespaces(&mut objects.value, &self.target().namespace).await?;
        for (key, value) in origin_labels(&self.release) {
            objects.value.iter_mut().for_each(|object| object.set_label(&key, &value));
        }
        Ok(objects)
    }

    /// Waits until the CRDs' kinds can be used.
    pub(super) async fn await_crds(
        &mut self,
        crds: Vec<(ObjectId, Value)>,
    ) -> Result<(), ActionError> {
        if crds.is_empty() {
            return Ok(());
        }
        Ok(self.slot.idle(self.cluster.await_definitions(crds, &self.progress)).await?)
    }
}

pub(crate) fn read(
    chart: &Chart,
    values: &Values,
    meter: &Meter,
) -> Result<Vec<Object>, RenderError> {
    let mut objects = Vec::new();
    for file in chart.crds(values)? {
        objects.extend(
            manifest::parse_within(&file.text, meter)
                .map_err(|error| RenderError::Crd { path: file.path.clone(), error })?,
        );
    }
    Ok(objects)
}
