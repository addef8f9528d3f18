//! Renders a HelmRelease as its install would, with no cluster.

use std::sync::Arc;

use pawl_api::helm::HelmRelease;
use pawl_chart::{Capabilities, Chart, Host};

pub(crate) use super::generated_chart::chart_of;
pub(crate) use super::inputs::chart::ChartSource;
use super::inputs::secrets::Secrets;
pub(crate) use super::inputs::values::ValuesObjects;
use super::inputs::values::{self, Composed};
use super::policy::Policy;
use super::render::{self, Purpose};
use super::target::Target;
use crate::cluster::CustomCheck;
use crate::runtime::memory::Meter;
use crate::runtime::obstacle::Obstacle;
use crate::runtime::options::Gates;
use crate::runtime::redact::Redactor;

pub(crate) struct Job {
    pub(crate) release: HelmRelease,
    pub(crate) values: ValuesObjects,
    pub(crate) source: ChartSource,
    pub(crate) chart: Arc<Chart>,
    pub(crate) capabilities: Capabilities,
    pub(crate) gates: Gates,
}

impl Job {
    /// The objects and then the hooks, as YAML. Blocks, so it must run off the async threads.
    pub(crate) fn run(self, host: Box<dyn Host + Send>) -> Result<String, String> {
        let (release, explain) = (Arc::new(self.release), |obstacle: Obstacle| obstacle.message);
        Policy::of(&release, self.gates).map_err(explain)?;
        CustomCheck::all_of(&release.spec.health_check_exprs).map_err(explain)?;
        let Composed { values, public, .. } =
            values::merge(&release, &self.values, &Meter::unlimited()).map_err(explain)?;
        let redactor = Redactor::default();
        let job = render::Job {
            secrets: Secrets::new(release.clone(), public, redactor.clone()),
            target: Target::wanted(&release),
            chart: self.chart,
            version: self.source.version,
            values,
            revision: 1,
            purpose: Purpose::Install,
            skip_schema_validation: release.spec.install.checks.disable_schema_validation,
            gates: self.gates,
            capabilities: self.capabilities,
            host,
            release,
        };
        let output = job.run().map_err(|cause| redactor.redact(&cause))?;
        let hooks =
            output.hooks.iter().map(|it| format!("---\n# Source: {}\n{}", it.path, it.manifest));
        Ok(output.manifest + &hooks.collect::<String>())
    }
}
