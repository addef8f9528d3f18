//! What a template sees as `.`.

use pawl_gotemplate::{List, Map, Type, Value};

use super::RenderOptions;
use crate::functions::files;
use crate::functions::values::VALUES;
use crate::tree::{Tree, table};
use crate::values::convert::from_json;
use crate::{Chart, Dependency, Metadata};

/// One chart of the tree, with the context that all its templates share.
pub(super) struct Scope<'a> {
    pub(super) chart: &'a Chart,
    /// Such as `app/charts/db`.
    pub(super) path: String,
    context: Map,
}

impl Scope<'_> {
    /// The context, with `.Template` set to the file that is about to run.
    pub(super) fn context_for(&self, template: &str) -> Value {
        let base_path = format!("{}/templates", self.path);
        let about = Map::from_iter([("Name", template), ("BasePath", &base_path)]);
        self.context.insert("Template", about.with_type(&VALUES));
        self.context.clone().with_type(&VALUES).into()
    }
}

/// Subcharts come before their parents.
pub(super) fn scopes<'a>(
    tree: &Tree<'a>,
    values: Map,
    options: &RenderOptions<'_>,
) -> Vec<Scope<'a>> {
    let release = Map::from_iter([
        ("Name", options.release_name.into()),
        ("Namespace", options.namespace.into()),
        ("IsInstall", Value::Bool(!options.is_upgrade)),
        ("IsUpgrade", Value::Bool(options.is_upgrade)),
        ("Revision", Value::Int(options.revision.into())),
        ("Service", "Helm".into()),
    ]);
    let mut builder =
        Builder { release, capabilities: options.capabilities.to_value(), scopes: Vec::new() };
    builder.add(tree, tree.name().to_owned(), values, true);
    builder.scopes
}

struct Builder<'a> {
    release: Map,
    capabilities: Value,
    scopes: Vec<Scope<'a>>,
}

impl<'a> Builder<'a> {
    fn add(&mut self, tree: &Tree<'a>, path: String, values: Map, is_root: bool) -> Map {
        let subcharts = tree.children.iter().map(|child| {
            let name = child.name();
            let values = table(&values, name).unwrap_or_default();
            (name, self.add(child, format!("{path}/charts/{name}"), values, false))
        });
        let subcharts = subcharts.collect::<Map>();
        let context = Map::from_iter([
            ("Capabilities", self.capabilities.clone()),
            ("Chart", chart(&tree.metadata, is_root).into()),
            ("Files", files::to_value(&tree.chart.files)),
            ("Release", self.release.clone().into()),
            ("Subcharts", subcharts.into()),
            ("Values", values.with_type(&VALUES).into()),
        ]);
        self.scopes.push(Scope { chart: tree.chart, path, context: context.clone() });
        context
    }
}

fn texts(texts: &[String]) -> Value {
    texts.iter().map(String::as_str).collect::<List>().into()
}

fn chart(metadata: &Metadata, is_root: bool) -> Map {
    let annotations = if metadata.annotations.is_empty() {
        Map::nil(Type::STRING_MAP)
    } else {
        let entries = metadata.annotations.iter().map(|(key, text)| (key.as_str(), text.as_str()));
        entries.collect::<Map>().with_type(Type::STRING_MAP)
    };
    let maintainers = metadata.maintainers.iter().map(|person| {
        Map::from_iter([("Email", &*person.email), ("Name", &person.name), ("URL", &person.url)])
    });
    Map::from_iter([
        ("APIVersion", metadata.api_version.as_str().into()),
        ("Annotations", annotations.into()),
        ("AppVersion", metadata.app_version.as_str().into()),
        ("Condition", metadata.condition.as_str().into()),
        ("Dependencies", Value::List(metadata.dependencies.iter().map(dependency).collect())),
        ("Deprecated", metadata.deprecated.into()),
        ("Description", metadata.description.as_str().into()),
        ("Home", metadata.home.as_str().into()),
        ("Icon", metadata.icon.as_str().into()),
        ("IsRoot", is_root.into()),
        ("Keywords", texts(&metadata.keywords)),
        ("KubeVersion", metadata.kube_version.as_str().into()),
        ("Maintainers", Value::List(maintainers.collect())),
        ("Name", metadata.name.as_str().into()),
        ("Sources", texts(&metadata.sources)),
        ("Tags", metadata.tags.as_str().into()),
        ("Type", metadata.chart_type.as_str().into()),
        ("Version", metadata.version.as_str().into()),
    ])
}

fn dependency(dependency: &Dependency) -> Map {
    Map::from_iter([
        ("Alias", dependency.alias.as_str().into()),
        ("Condition", dependency.condition.as_str().into()),
        ("Enabled", dependency.enabled.into()),
        ("ImportValues", Value::List(dependency.import_values.iter().map(from_json).collect())),
        ("Name", dependency.name.as_str().into()),
        ("Repository", dependency.repository.as_str().into()),
        ("Tags", texts(&dependency.tags)),
        ("Version", dependency.version.as_str().into()),
    ])
}
