//! Renders a HelmRelease as its install would, with no cluster.

use std::sync::Arc;

use pawl_api::helm::HelmRelease;
use pawl_base::ReconcileError;
use pawl_base::memory::Meter;
use pawl_base::redact::Redactor;
use pawl_chart::{Capabilities, Chart, Host};
use pawl_cluster::CustomCheck;
use pawl_controller::Gates;

use super::inputs::secrets::Secrets;
use super::inputs::values::{self, Composed};
use super::policy::Policy;
use super::render::{self, Purpose};
use super::target::Target;

pub use super::generated_chart::chart_of;
pub use super::inputs::chart::ChartSource;
pub use super::inputs::values::ValuesObjects;

pub struct Job {
    pub release: HelmRelease,
    pub values: ValuesObjects,
    pub source: ChartSource,
    pub chart: Arc<Chart>,
    pub capabilities: Capabilities,
    pub gates: Gates,
}

impl Job {
    /// The objects and then the hooks, as YAML. Blocks, so it must run off the async threads.
    pub fn run(self, host: Box<dyn Host + Send>) -> Result<String, ReconcileError> {
        let release = Arc::new(self.release);
        Policy::of(&release, self.gates)?;
        CustomCheck::all_of(&release.spec.health_check_exprs)?;
        let Composed { values, public, .. } =
            values::merge(&release, &self.values, &Meter::unlimited())?;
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
        let output = job.run().map_err(|cause| {
            ReconcileError::stalled("InstallFailed", redactor.redact(&cause.to_string()))
        })?;
        let hooks =
            output.hooks.iter().map(|it| format!("---\n# Source: {}\n{}", it.path, it.manifest));
        Ok(output.manifest + &hooks.collect::<String>())
    }
}
