//! Renders a chart against a live cluster, into what a revision stores.

use std::sync::Arc;

use pawl_api::helm::{HelmRelease, PostRenderStrategy};
use pawl_base::memory::{APPLIED_COPIES, Meter};
use pawl_chart::{Capabilities, Chart, HookEvent, Host, RenderOptions, Values};
use pawl_cluster::Object;
use pawl_controller::Gates;
use pawl_yaml::footprint;

use super::inputs::secrets::Secrets;
use super::storage::{Hook, HookRun, StoredChart};
use super::target::Target;
use super::{manifest, post_render};
use crate::render_error::RenderError;

/// All that a render needs, owned, so that it can run on another thread.
pub(crate) struct Job {
    pub(crate) release: Arc<HelmRelease>,
    pub(crate) target: Target,
    pub(crate) chart: Arc<Chart>,
    pub(crate) version: String,
    pub(crate) values: Values,
    pub(crate) revision: u32,
    pub(crate) purpose: Purpose,
    pub(crate) skip_schema_validation: bool,
    pub(crate) gates: Gates,
    pub(crate) capabilities: Capabilities,
    pub(crate) host: Box<dyn Host + Send>,
    pub(crate) secrets: Secrets,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Install,
    Upgrade,
    /// An upgrade that also has the post-install hooks.
    FinishInstall,
}

pub(crate) struct Output {
    pub(crate) objects: Vec<Object>,
    pub(crate) manifest: String,
    pub(crate) hooks: Vec<Hook>,
    pub(crate) notes: String,
    pub(crate) chart: StoredChart,
}

impl Job {
    /// Blocks, so it must run off the async threads.
    pub(crate) fn run(self) -> Result<Output, RenderError> {
        self.run_within(&Meter::unlimited())
    }

    /// Renders within the memory budget. What stays charged afterwards covers the output for the rest of the pass.
    pub(crate) fn run_within(&self, meter: &Meter) -> Result<Output, RenderError> {
        let output = self.output(meter);
        self.secrets.learn_from_render(&self.chart, &self.values, &output);
        output
    }

    fn output(&self, meter: &Meter) -> Result<Output, RenderError> {
        let mut rendered = self.render(self.purpose != Purpose::Install, meter)?;
        if self.purpose == Purpose::FinishInstall {
            let guarded = only_in_install(self.render(false, meter)?.hooks, &rendered.hooks);
            rendered.hooks.extend(guarded);
        }
        let text: String = rendered
            .manifests
            .iter()
            .map(|it| format!("---\n# Source: {}\n{}", it.path, it.text))
            .collect();
        // Hooks are parsed when they run, and the chart is copied into the revision.
        let hooks = rendered
            .hooks
            .iter()
            .map(|it| it.text.len() + footprint::of_documents(it.text.as_bytes()));
        let besides = 2 * text.len() + hooks.sum::<usize>() + self.chart.size();
        meter.set_charged(besides)?;
        let objects = manifest::parse_within(&text, meter)?;
        let copies = (APPLIED_COPIES - 1) * (meter.charged() - besides);
        meter.charge(copies)?;
        // With secret inputs, the redactor indexes each word of the output, which needs memory too.
        meter.make_room(8 * text.len())?;
        let chart = self.chart.stored(&self.values, Some(&self.version))?;
        if let Some(secret) = objects.iter().find(|it| pawl_sops::is_encrypted_secret(it.body())) {
            return Err(RenderError::Ciphertext(secret.id.clone()));
        }
        Ok(Output {
            objects,
            manifest: text,
            hooks: rendered.hooks.into_iter().map(stored_hook).collect(),
            notes: rendered.notes,
            chart: StoredChart::new(chart)?,
        })
    }

    fn render(&self, is_upgrade: bool, meter: &Meter) -> Result<pawl_chart::Rendered, RenderError> {
        let options = RenderOptions {
            release_name: &self.target.name,
            namespace: &self.target.namespace,
            revision: self.revision,
            is_upgrade,
            values: &self.values,
            capabilities: &self.capabilities,
            skip_schema_validation: self.skip_schema_validation,
            version_override: Some(&self.version),
        };
        let rendered = self.chart.render_within(&options, &*self.host, Some(meter.for_charts()))?;
        let texts = rendered
            .manifests
            .iter()
            .map(|it| &it.text)
            .chain(rendered.hooks.iter().map(|it| &it.text));
        meter.charge(texts.map(String::len).sum())?;
        let default = match self.gates.use_helm3_defaults {
            true => PostRenderStrategy::NoHooks,
            false => PostRenderStrategy::Combined,
        };
        post_render::run(
            rendered,
            &self.release,
            self.release.spec.post_render_strategy.unwrap_or(default),
            meter,
        )
    }
}

fn stored_hook(hook: pawl_chart::Hook) -> Hook {
    Hook {
        name: hook.name,
        kind: hook.kind,
        path: hook.path,
        manifest: hook.text,
        events: hook.events,
        last_run: HookRun::default(),
        weight: hook.weight,
        delete_policies: hook.delete_policies.iter().map(ToString::to_string).collect(),
        output_log_policies: hook.output_log_policies,
    }
}

/// The post-install hooks that a chart guards with `.Release.IsInstall`, and an upgrade therefore lacks.
fn only_in_install(
    install: Vec<pawl_chart::Hook>,
    upgrade: &[pawl_chart::Hook],
) -> Vec<pawl_chart::Hook> {
    let siblings = |of: &pawl_chart::Hook, among: &[pawl_chart::Hook]| {
        among.iter().filter(|hook| (&hook.path, &hook.kind) == (&of.path, &of.kind)).count()
    };
    let is_missing = |hook: &&pawl_chart::Hook| {
        // Hook names can be random, so compare how many hooks each template renders for an install and an upgrade.
        siblings(hook, &install) > siblings(hook, upgrade)
            && !upgrade.iter().any(|other| (&other.kind, &other.name) == (&hook.kind, &hook.name))
    };
    let missing = install
        .iter()
        .filter(|hook| hook.events.contains(&HookEvent::PostInstall))
        .filter(is_missing);
    missing
        .map(|hook| pawl_chart::Hook { events: vec![HookEvent::PostInstall], ..hook.clone() })
        .collect()
}
