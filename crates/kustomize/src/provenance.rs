//! `buildMetadata`: annotations that say where an object comes from, and what has changed it.

use serde_json::Value;

use crate::budget::Budget;
use crate::error::Problem;
use crate::files::join;
use crate::node::Node;
use crate::remote::{Base, without_credentials};
use crate::resource::Resource;

const ORIGIN: &str = "config.kubernetes.io/origin";
const TRANSFORMATIONS: &str = "alpha.config.kubernetes.io/transformations";
const MANAGED_BY: (&str, &str) = ("app.kubernetes.io/managed-by", "kustomize-v5.8.1");

/// An item of `buildMetadata`.
#[derive(Clone, Copy, Debug, PartialEq, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum BuildMetadata {
    /// Each object names its file, or its generator.
    OriginAnnotations,
    /// Each object lists the transformers that ran while it was there.
    TransformerAnnotations,
    /// Each object is labelled with kustomize's version.
    ManagedByLabel,
}

/// A file or folder, as seen from the root of the build or of a remote repository.
#[derive(Clone, Default, serde::Deserialize)]
#[serde(default)]
pub(crate) struct Origin {
    path: String,
    pub(crate) repo: String,
    r#ref: String,
    /// If this is set, `path` is the file that configures this generator or transformer.
    #[serde(skip)]
    plugin: Option<[String; 4]>,
}

impl Origin {
    /// `written` is a relative path, or the address of something remote.
    pub(crate) fn join(&self, written: &str) -> Self {
        let inside =
            |from: &str, path: &str| Some(join(&format!("./{from}"), path)).filter(|it| it != ".");
        match Base::parse(written) {
            Some(Base { repository, folder }) => Self {
                path: inside("", folder).unwrap_or_default(),
                repo: without_credentials(&repository.url),
                r#ref: repository.reference,
                plugin: None,
            },
            None => Self {
                path: inside(&self.path, &without_credentials(written)).unwrap_or_default(),
                ..self.clone()
            },
        }
    }

    pub(crate) fn is_in_repository_of(&self, other: &Self) -> bool {
        (&self.repo, &self.r#ref) == (&other.repo, &other.r#ref)
    }

    /// A step that the kustomization in this file asks for.
    pub(crate) fn builtin(self, kind: &str) -> Self {
        Self { plugin: Some(["builtin", kind, "", ""].map(str::to_owned)), ..self }
    }

    /// A step whose settings are an object of their own.
    pub(crate) fn of_plugin(plugin: &Resource) -> Self {
        let read = pawl_yaml::to_json(annotation(plugin, ORIGIN).as_bytes()).unwrap_or_default();
        let id = plugin.id();
        let names = [plugin.body.get("apiVersion").text(), id.gvk.kind, id.name, id.namespace];
        Self {
            plugin: Some(names.map(str::to_owned)),
            ..serde_json::from_value(read).unwrap_or_default()
        }
    }

    /// YAML, with the fields in kustomize's order.
    fn text(&self) -> String {
        let line = |name: &str, value: &str| match value {
            "" => String::new(),
            _ => format!(
                "{name}: {}",
                pawl_yaml::to_string_with(&Value::from(value), pawl_yaml::Style::PRETTY)
            ),
        };
        let repository = line("repo", &self.repo) + &line("ref", &self.r#ref);
        let Some(plugin) = &self.plugin else { return line("path", &self.path) + &repository };
        let names = ["  apiVersion", "  kind", "  name", "  namespace"].iter().zip(plugin);
        let by: String = names.map(|(name, value)| line(name, value)).collect();
        format!("{repository}{}configuredBy:\n{by}", line("configuredIn", &self.path))
    }
}

/// What the root kustomization asks for. Those of its bases do not count.
#[derive(Default)]
pub(crate) struct Provenance(pub(crate) Vec<BuildMetadata>);

impl Provenance {
    /// Notes that an object was read or generated.
    pub(crate) fn made(
        &self,
        resource: &mut Resource,
        origin: &Origin,
        budget: &Budget,
    ) -> Result<(), Problem> {
        if self.0.is_empty() { Ok(()) } else { annotate(resource, ORIGIN, origin.text(), budget) }
    }

    /// Notes that a transformer has run, whether or not it changed anything.
    pub(crate) fn transformed(
        &self,
        all: &mut [Resource],
        step: &Origin,
        budget: &Budget,
    ) -> Result<(), Problem> {
        if self.0.is_empty() {
            return Ok(());
        }
        let item = format!("- {}\n", step.text().trim_end().replace('\n', "\n  "));
        all.iter_mut().try_for_each(|resource| {
            if annotation(resource, ORIGIN).is_empty() {
                self.made(resource, step, budget)
            } else if self.0.contains(&BuildMetadata::TransformerAnnotations) {
                let list = format!("{}{item}", annotation(resource, TRANSFORMATIONS));
                annotate(resource, TRANSFORMATIONS, list, budget)
            } else {
                Ok(())
            }
        })
    }

    /// Leaves only what was asked for. An annotation that the manifest itself had goes too.
    pub(crate) fn finish(&self, resource: &mut Resource) {
        use BuildMetadata::{ManagedByLabel, OriginAnnotations, TransformerAnnotations};
        for (option, name) in
            [(OriginAnnotations, ORIGIN), (TransformerAnnotations, TRANSFORMATIONS)]
        {
            if let Some(annotations) = resource.metadata().get_mut("annotations")
                && !self.0.contains(&option)
            {
                annotations.remove(name);
            }
        }
        if self.0.contains(&ManagedByLabel) {
            resource.metadata().field("labels").field(MANAGED_BY.0).set_text(MANAGED_BY.1);
        }
    }
}

fn annotation<'a>(resource: &'a Resource, name: &str) -> &'a str {
    resource.body.get("metadata").get("annotations").get(name).text()
}

fn annotate(
    resource: &mut Resource,
    name: &str,
    text: String,
    budget: &Budget,
) -> Result<(), Problem> {
    budget.spend(text.len().saturating_sub(annotation(resource, name).len()))?;
    *resource.metadata().field("annotations").field(name) = Node::string(&text);
    Ok(())
}
