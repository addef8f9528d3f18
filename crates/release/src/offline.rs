//! Renders a HelmRelease with no cluster.

use std::sync::Arc;

use pawl_api::helm::{HelmRelease, ReleaseAction};
use pawl_base::ReconcileError;
use pawl_base::memory::Meter;
use pawl_base::redact::Redactor;
use pawl_chart::{Capabilities, Chart, Host};
use pawl_cluster::{CustomCheck, Object};
use pawl_controller::Gates;

use super::action::read_crds;
use super::inputs::secrets::Secrets;
use super::inputs::values::{self, Composed};
use super::policy::Policy;
use super::preview::foresight::{Later, hooks_run, mark_random};
use super::render::{self, Purpose};
use super::render_error::RenderError;
use super::target::Target;

pub use super::generated_chart::chart_of;
pub use super::inputs::chart::{ChartSource, succeeding};
pub use super::inputs::values::ValuesObjects;

#[derive(Clone)]
pub struct Job {
    pub release: HelmRelease,
    pub values: ValuesObjects,
    pub source: ChartSource,
    pub chart: Arc<Chart>,
    pub capabilities: Capabilities,
    pub gates: Gates,
    /// Those of the builds that made the HelmRelease and `values`.
    pub builds: Vec<Redactor>,
}

/// One side of a comparison between two commits.
#[derive(Default)]
pub struct Rendering {
    /// Each with what it draws at random marked. Only those that name a namespace have one.
    pub objects: Vec<Object>,
    /// Those of the chart's crds folder.
    pub crds: Vec<Object>,
    pub hooks: Vec<String>,
    pub redactor: Redactor,
}

/// All of these block, so they must run off the async threads.
impl Job {
    /// The objects and then the hooks of an install, as YAML.
    pub fn run(self, host: Box<dyn Host + Send>) -> Result<String, ReconcileError> {
        let (job, redactor) = self.prepare(ReleaseAction::Install, host)?;
        let output = job.run().map_err(|cause| failure(&cause, &redactor))?;
        let hooks =
            output.hooks.iter().map(|it| format!("---\n# Source: {}\n{}", it.path, it.manifest));
        Ok(output.manifest + &hooks.collect::<String>())
    }

    /// Whether a release that is in sync with `other` would be upgraded.
    pub fn differs_from(&self, other: &Self) -> bool {
        let inputs = |Self { release, values, source, .. }: &Self| {
            let values =
                values::merge(release, values, &Meter::unlimited()).ok().map(|it| it.values);
            let post_rendering =
                (release.spec.post_renderers.clone(), release.spec.common_metadata.clone());
            (
                Target::wanted(release),
                source.name.clone(),
                source.version.clone(),
                values,
                post_rendering,
            )
        };
        inputs(self) != inputs(other)
    }

    pub fn has_chart_name_of(&self, other: &Self) -> bool {
        self.source.name == other.source.name
    }

    /// Renders twice, and puts `mark` where the results differ.
    pub fn foresee(
        self,
        action: ReleaseAction,
        mark: &str,
        host: Box<dyn Host + Send>,
    ) -> Result<Rendering, ReconcileError> {
        let (job, redactor) = self.prepare(action, host)?;
        let render = |job: &render::Job| {
            job.run_within(&Meter::unlimited()).map_err(|cause| failure(&cause, &redactor))
        };
        let first = render(&job)?;
        let job = render::Job { host: Box::new(Later(job.host)), ..job };
        let (second, spec) = (render(&job)?.objects, &job.release.spec);
        let marked = |object: &Object| {
            let mut body = object.body().clone();
            mark_random(&mut body, object, &second, mark);
            Object::new(body).unwrap_or_else(|_| object.clone())
        };
        Ok(Rendering {
            objects: first.objects.iter().map(marked).collect(),
            crds: read_crds(&job.chart, &job.values, &Meter::unlimited())
                .map_err(|cause| failure(&cause, &redactor))?,
            hooks: hooks_run(&first.hooks, action.into(), spec),
            redactor,
        })
    }

    fn prepare(
        self,
        action: ReleaseAction,
        host: Box<dyn Host + Send>,
    ) -> Result<(render::Job, Redactor), ReconcileError> {
        let (release, redactor) = (Arc::new(self.release), Redactor::default());
        Policy::of(&release, self.gates)?;
        CustomCheck::all_of(&release.spec.health_check_exprs)?;
        let Composed { values, public, .. } =
            values::merge(&release, &self.values, &Meter::unlimited())?;
        let mut secrets = Secrets::new(release.clone(), public, redactor.clone());
        secrets.set_builds(self.builds);
        let (purpose, revision, checks) = match action {
            ReleaseAction::Install => (Purpose::Install, 1, &release.spec.install.checks),
            ReleaseAction::Upgrade => (Purpose::Upgrade, 2, &release.spec.upgrade.checks),
        };
        let job = render::Job {
            secrets,
            target: Target::wanted(&release),
            chart: self.chart,
            version: self.source.version,
            values,
            revision,
            purpose,
            skip_schema_validation: checks.disable_schema_validation,
            gates: self.gates,
            capabilities: self.capabilities,
            host,
            release,
        };
        Ok((job, redactor))
    }
}

fn failure(cause: &RenderError, redactor: &Redactor) -> ReconcileError {
    ReconcileError::stalled("InstallFailed", redactor.redact(&cause.to_string()))
}
