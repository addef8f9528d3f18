//! The fields of a kustomization file.

use serde_json::{Map, Value};

use crate::error::{Error, Location, Problem};
use crate::generator::{self, Generator};
use crate::order::SortOptions;
use crate::read::{self, At, Dialect};
use crate::transform::labels::{Labels, Pairs};
use crate::transform::replacement::Replacement;
use crate::transform::replicas::Replicas;
use crate::transform::vars::Var;
use crate::{BuildMetadata, Image, openapi, patch};

/// The fields that bring objects.
const SOURCES: [&str; 6] =
    ["resources", "bases", "components", "configMapGenerator", "secretGenerator", "generators"];

#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Deserialize)]
pub(crate) enum Kind {
    #[default]
    Kustomization,
    Component,
}

#[derive(Default, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Kustomization {
    api_version: At<String>,
    pub(crate) kind: Kind,
    #[serde(rename = "metadata")]
    _metadata: Value,

    pub(crate) resources: Vec<At<String>>,
    bases: Vec<At<String>>,
    pub(crate) components: Vec<At<String>>,
    pub(crate) configurations: Vec<At<String>>,
    pub(crate) config_map_generator: Vec<At<Generator>>,
    pub(crate) secret_generator: Vec<At<Generator>>,
    pub(crate) generator_options: generator::Options,
    pub(crate) generators: Vec<At<String>>,

    pub(crate) patches_strategic_merge: Vec<At<String>>,
    pub(crate) patches: Vec<At<patch::Entry>>,
    pub(crate) namespace: At<String>,
    pub(crate) name_prefix: At<String>,
    pub(crate) name_suffix: At<String>,
    pub(crate) labels: Vec<At<Labels>>,
    pub(crate) common_labels: At<Pairs>,
    pub(crate) common_annotations: At<Pairs>,
    pub(crate) patches_json6902: Vec<At<patch::Entry>>,
    pub(crate) replicas: Vec<At<Replicas>>,
    pub(crate) images: Vec<At<Image>>,
    image_tags: Vec<At<Image>>,
    pub(crate) replacements: Vec<At<Replacement>>,
    pub(crate) transformers: Vec<At<String>>,
    pub(crate) vars: Vec<At<Var>>,
    pub(crate) sort_options: At<Option<SortOptions>>,
    pub(crate) openapi: At<openapi::Setting>,
    pub(crate) build_metadata: Vec<BuildMetadata>,

    helm_charts: At<Value>,
    helm_globals: At<Value>,
    helm_chart_inflation_generator: At<Value>,
    crds: At<Value>,
    validators: At<Value>,
}

impl Kustomization {
    pub(crate) fn parse(bytes: &[u8], file: &str, dialect: Dialect) -> Result<Self, Error> {
        let mut this: Self = read::settings(bytes, dialect).map_err(|flaw| flaw.in_file(file))?;
        this.resources.append(&mut this.bases);
        this.images.append(&mut this.image_tags);
        this.refuse_unsupported(file)?;
        let version = match this.kind {
            Kind::Kustomization => "kustomize.config.k8s.io/v1beta1",
            Kind::Component => "kustomize.config.k8s.io/v1alpha1",
        };
        if !["", version].contains(&this.api_version.value.as_str()) {
            let problem = Problem::Setting(format!("apiVersion: expected {version}"));
            return Err(problem.at(&this.api_version.place.locate(file)));
        }
        // Flux would take it, and prune everything.
        if let Some(problem) = this.emptiness(bytes) {
            return Err(Problem::Invalid(problem).at(&Location::new(file, 1)));
        }
        Ok(this)
    }

    /// How it fails to list objects, if it does not say that there are none.
    fn emptiness(&self, bytes: &[u8]) -> Option<&'static str> {
        let fields = match pawl_yaml::to_json(bytes) {
            Ok(Value::Object(fields)) => fields,
            _ => Map::new(),
        };
        // Kustomize reads the names of fields in any case.
        let field =
            |name: &str| fields.iter().find(|it| it.0.eq_ignore_ascii_case(name)).map(|it| it.1);
        let has_source = SOURCES.into_iter().filter_map(field).any(|it| !it.is_null());
        if fields.iter().all(|(name, it)| it.is_null() || name == "apiVersion" || name == "kind") {
            Some("it is empty (write `resources: []` if that is meant)")
        } else if (self.resources.is_empty() && field("resources").is_some_and(Value::is_null))
            || (self.kind == Kind::Kustomization && !has_source)
        {
            Some("it lists no resources (write `resources: []` if that is meant)")
        } else {
            None
        }
    }

    fn refuse_unsupported(&self, file: &str) -> Result<(), Error> {
        let fields = [
            ("helmCharts", &self.helm_charts),
            ("helmGlobals", &self.helm_globals),
            ("helmChartInflationGenerator", &self.helm_chart_inflation_generator),
            ("crds", &self.crds),
            ("validators", &self.validators),
        ];
        match fields.iter().find(|(_, field)| !crate::node::Node::from(&field.value).is_empty()) {
            Some((name, field)) => {
                Err(Problem::Unsupported(format!("the field {name}")).at(&field.place.locate(file)))
            }
            None => Ok(()),
        }
    }
}
