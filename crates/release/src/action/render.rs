//! Renders a release's chart against its cluster.

use std::sync::Arc;

use pawl_api::Key;
use pawl_api::helm::ReleaseAction;
use pawl_base::memory::{Reserved, Shortage};
use pawl_chart::{Capabilities, Chart, Host, Values};

use super::{ActionContext, ActionError};
use crate::host::LiveHost;
use crate::inputs::Inputs;
use crate::render;

/// A chart that can never fit the memory budget fails the release. A busy budget only defers it.
impl From<Shortage> for ActionError {
    fn from(shortage: Shortage) -> Self {
        match shortage {
            Shortage::TooLarge(_) => Self::Failed(shortage.to_string()),
            Shortage::Busy(_) => Self::Deferred(shortage.into()),
        }
    }
}

impl ActionContext<'_> {
    /// Renders the next revision. Its objects come back in the namespaces that they go to.
    pub(crate) async fn render(
        &mut self,
        action: ReleaseAction,
        chart: Arc<Chart>,
        values: Values,
        inputs: &Inputs,
    ) -> Result<render::Output, ActionError> {
        self.render_with(Box::new(LiveHost::new(self, inputs)), action, chart, values, inputs).await
    }

    pub(crate) async fn render_with(
        &mut self,
        host: Box<dyn Host + Send>,
        action: ReleaseAction,
        chart: Arc<Chart>,
        values: Values,
        inputs: &Inputs,
    ) -> Result<render::Output, ActionError> {
        let (spec, gates) = (&inputs.release.spec, self.controller.options.feature_gates);
        let (checks, _) = self.rules(action, spec);
        let apis = self.cluster.apis().await?;
        let capabilities = Capabilities::new(&apis.server.git_version, apis.versions_and_kinds());
        let job = render::Job {
            release: inputs.release.clone(),
            target: self.target().clone(),
            chart,
            version: inputs.chart.version.clone(),
            values,
            revision: self.history.next_version(),
            purpose: self.purpose(action),
            skip_schema_validation: checks.disable_schema_validation,
            gates,
            capabilities: capabilities
                .map_err(|error| ActionError::Failed(error.to_string()))?
                .with_major_minor(&apis.server.major, &apis.server.minor),
            host,
            secrets: inputs.secrets.clone(),
        };
        let (memory, namespace) =
            (self.controller.sources.memory(), Key::of(&*self.release).namespace);
        let render = Box::pin(memory.run(&namespace, move |meter| job.run_within(meter)));
        self.slot.keep(None);
        let Reserved { value, reservation } = self.slot.idle_if_slow(render).await?;
        let mut output = value.map_err(|error| ActionError::Failed(error.to_string()))?;
        self.slot.keep(Some(reservation));
        self.cluster.set_namespaces(&mut output.objects, &self.target().namespace).await?;
        Ok(output)
    }
}
