//! Tells a release's redactor what went into each revision: which inputs were secret, and which public.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use parking_lot::Mutex;
use pawl_api::Key;
use pawl_api::helm::{HelmRelease, ValuesKind};
use pawl_base::blocking;
use pawl_base::redact::{Redactor, Taint, quoted};
use pawl_chart::{Chart, Values};
use pawl_cluster::{Object, items, text};
use serde_json::{Value, json};

use super::Inputs;
use crate::render::Output;
use crate::render_error::RenderError;
use crate::storage::{Hook, Revision, SecretInputs};
use crate::target::Target;
use crate::{ReleaseController, manifest};

/// The labels and annotations that Helm and pawl give every object.
const OWN_MARKS: &str =
    "helm.toolkit.fluxcd.io/name app.kubernetes.io/managed-by: Helm meta.helm.sh/release-namespace";

/// Tracks a release's secret inputs. Clones share the record of what a render has read.
#[derive(Clone)]
pub(crate) struct Secrets {
    release: Arc<HelmRelease>,
    /// The values as they would be without the Secrets of `valuesFrom`.
    public_values: Arc<Value>,
    /// During a preview, the inline values of the HelmRelease that is in the cluster.
    live_values: Arc<Value>,
    /// During a preview, those of the builds that have put secrets into the spec or the ConfigMaps.
    builds: Vec<Redactor>,
    redactor: Redactor,
    render: Arc<Mutex<Render>>,
}

#[derive(Default)]
struct Render {
    /// The data of the Secrets that `lookup` has read.
    looked_up: Vec<Value>,
    /// Set when the render has ended.
    inputs: Option<SecretInputs>,
}

impl Secrets {
    pub(crate) fn new(release: Arc<HelmRelease>, public_values: Value, redactor: Redactor) -> Self {
        let (public_values, (live_values, builds, render)) =
            (Arc::new(public_values), Default::default());
        Self { release, public_values, live_values, builds, redactor, render }
    }

    pub(crate) fn set_live_values(&mut self, values: Value) {
        self.live_values = Arc::new(values);
    }

    /// A value that is in the spec may still be kept out of a plan, since that is shown to more people than the cluster is.
    pub(crate) fn set_builds(&mut self, mut builds: Vec<Redactor>) {
        builds.retain(Redactor::knows_secrets);
        self.builds = builds;
        let [mut public, mut live] =
            [&self.public_values, &self.live_values].map(|it| Value::clone(it));
        [&mut public, &mut live].into_iter().for_each(|it| self.drop_secrets_of_builds(it));
        match public == *self.public_values && live == *self.live_values {
            true => self.builds.clear(),
            false => self.public_values = Arc::new(public),
        }
    }

    fn drop_secrets_of_builds(&self, value: &mut Value) {
        match value {
            _ if self.builds.is_empty() => {}
            Value::Object(fields) => {
                fields.values_mut().for_each(|it| self.drop_secrets_of_builds(it))
            }
            Value::Array(items) => items.iter_mut().for_each(|it| self.drop_secrets_of_builds(it)),
            Value::String(text) if self.builds.iter().any(|it| it.is_public(text)) => {}
            Value::Number(number)
                if self.builds.iter().any(|it| it.is_public(&number.to_string())) => {}
            Value::String(_) | Value::Number(_) => *value = Value::Null,
            Value::Bool(_) | Value::Null => {}
        }
    }

    /// Treats only the inline values as public. For an uninstall, when the objects of `valuesFrom` may be gone.
    pub(crate) fn of_spec(release: Arc<HelmRelease>, redactor: Redactor) -> Self {
        let inline = release.spec.values.clone().unwrap_or_default();
        Self::new(release, inline, redactor)
    }

    /// Records a Secret, or a list of Secrets, that `lookup` returned.
    pub(crate) fn looked_up(&self, found: &Value) {
        let secrets = items(&found["items"]).iter().chain([found]);
        self.render.lock().looked_up.extend(secrets.filter_map(|it| it.get("data")).cloned());
    }

    /// The secret inputs of the last render.
    pub(super) fn inputs(&self) -> Option<SecretInputs> {
        self.render.lock().inputs.clone()
    }

    /// Blocks, so it must run off the async threads.
    pub(crate) fn learn_from_render(
        &self,
        chart: &Chart,
        values: &Values,
        result: &Result<Output, RenderError>,
    ) {
        let Render { looked_up, .. } = std::mem::take(&mut *self.render.lock());
        // With `preserveValues`, the secret values of an earlier revision live on.
        let may_be_secret = self.has_secret_values() || self.redactor.knows_secrets();
        let values = if may_be_secret { values.to_json() } else { Value::Null };
        let inputs = SecretInputs {
            values: paths_unlike(&values, &self.public_values),
            lookup: !looked_up.is_empty(),
        };
        if may_be_secret || inputs.lookup {
            let mut taint = Taint::default();
            looked_up.iter().for_each(|data| taint.add_secret_value(data));
            match result {
                _ if inputs.is_empty() => {}
                Ok(output) => add_rendered(&mut taint, &output.objects, &output.hooks),
                Err(error) => quoted(&error.to_string())
                    .chain([&*error.raised()])
                    .for_each(|it| taint.add_output(it)),
            }
            self.learn(taint, values, &inputs, Some(chart), &[]);
        }
        self.render.lock().inputs = Some(inputs);
    }

    /// Teaches the redactor the secrets of a stored revision, which another process may have rendered. A stored chart
    /// lacks its subcharts, so without `chart` their text counts as secret.
    pub(crate) async fn learn_from_stored(
        &self,
        revision: Arc<Revision>,
        chart: Option<Arc<Chart>>,
    ) {
        if self.concerns(&revision) {
            let this = self.clone();
            blocking(move || this.read_stored(&revision, chart.as_deref())).await;
        }
    }

    fn concerns(&self, revision: &Revision) -> bool {
        self.redactor.knows_secrets() || !noted(revision).is_some_and(SecretInputs::is_empty)
    }

    fn read_stored(&self, revision: &Revision, chart: Option<&Chart>) {
        let (values, stored) = (revision.config.to_json(), json!(revision.chart));
        let files = items(&stored["templates"]).iter().chain(items(&stored["files"]));
        let decode =
            |file: &Value| String::from_utf8(BASE64.decode(text(&file["data"])).ok()?).ok();
        let files: Vec<_> = files.filter_map(decode).collect();
        let inputs = noted(revision).cloned().unwrap_or_else(|| self.guess(&values, &files, chart));
        if inputs.is_empty() && !self.redactor.knows_secrets() {
            return;
        }
        let mut taint = Taint::default();
        if !inputs.is_empty() {
            let objects = manifest::parse(&revision.manifest).unwrap_or_default();
            add_rendered(&mut taint, &objects, &revision.hooks);
        }
        let public =
            json!([stored["metadata"], stored["values"], revision.name, revision.namespace]);
        self.learn(taint, values, &inputs, chart, &[public, files.into()]);
    }

    /// Helm, Flux and older versions of pawl do not note a revision's secret inputs, so any
    /// value that is not public now may have been one.
    fn guess(&self, values: &Value, files: &[String], chart: Option<&Chart>) -> SecretInputs {
        let looks_up = |text: &str| text.contains("lookup") && text.contains("Secret");
        let mut lookup = files.iter().any(|text| looks_up(text));
        chart.inspect(|chart| chart.for_each_text(&mut |text| lookup |= looks_up(text)));
        SecretInputs { values: paths_unlike(values, &self.public_values), lookup }
    }

    fn learn(
        &self,
        mut taint: Taint,
        mut values: Value,
        inputs: &SecretInputs,
        chart: Option<&Chart>,
        public: &[Value],
    ) {
        for path in &inputs.values {
            values.pointer_mut(path).map(Value::take).inspect(|it| taint.add_secret_value(it));
        }
        let (mut screening, release) = (taint.screen(), &*self.release);
        chart.inspect(|chart| chart.for_each_text(&mut |text| screening.add_public(text)));
        let names = [Key::of(release).to_string(), Target::wanted(release).to_string()];
        let mut own = json!([release.spec, *self.live_values, values]);
        self.drop_secrets_of_builds(&mut own);
        let known = json!([OWN_MARKS, names, *self.public_values]);
        public.iter().chain([&own, &known]).for_each(|value| screening.add_public_value(value));
        self.redactor.learn(screening);
    }

    fn has_secret_values(&self) -> bool {
        !self.builds.is_empty()
            || self.release.spec.values_from.iter().any(|source| source.kind == ValuesKind::Secret)
    }
}

impl ReleaseController {
    /// Call this before acting on a stored revision, since an answer of the API server can quote it.
    pub(crate) async fn learn_secrets(&self, revision: &Arc<Revision>, inputs: &Inputs) {
        if inputs.secrets.concerns(revision) {
            let chart = self.load_chart(&inputs.chart).await.ok();
            inputs.secrets.learn_from_stored(revision.clone(), chart).await;
        }
    }
}

fn noted(revision: &Revision) -> Option<&SecretInputs> {
    revision.journal.attempt.as_ref()?.secret_inputs.as_ref()
}

fn add_rendered(taint: &mut Taint, objects: &[Object], hooks: &[Hook]) {
    let hooks: Vec<_> =
        hooks.iter().flat_map(|hook| manifest::parse(&hook.manifest).unwrap_or_default()).collect();
    for object in objects.iter().chain(&hooks) {
        taint.add_object(object.body());
        // What `lookup` read is not stored, but it has often been copied into a Secret.
        if object.id.is_secret() {
            taint.add_secret_value(&object.body()["data"]);
            taint.add_secret_value(&object.body()["stringData"]);
        }
    }
}

/// The JSON pointers at which `values` has something else than `public`.
fn paths_unlike(values: &Value, public: &Value) -> Vec<String> {
    let (mut paths, mut pending) = (Vec::new(), vec![(String::new(), values, public)]);
    while let Some((path, value, public)) = pending.pop() {
        match value {
            Value::Object(fields) if public.is_object() || path.is_empty() => {
                pending.extend(fields.iter().map(|(name, field)| {
                    let token = name.replace('~', "~0").replace('/', "~1");
                    (format!("{path}/{token}"), field, &public[name])
                }));
            }
            Value::Array(list) if public.is_array() => {
                let item = |(index, item)| (format!("{path}/{index}"), item, &public[index]);
                pending.extend(list.iter().enumerate().map(item));
            }
            _ if value.is_null() || value == public => {}
            _ => paths.push(path),
        }
    }
    paths
}
