//! The commit message, from a Go template with the data that Flux gives it, and the text of the pull request. Pure.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use pawl_api::Key;
use pawl_api::image::CommitSettings;
use pawl_base::ReconcileError;
use pawl_base::markdown::code_span;
use pawl_fetch::versions::non_empty;
use pawl_gotemplate::{
    Error, Executor, Function, Functions, Limits, List, Map, Object, Param, Set, Str, Template,
    Type, Value,
};

use super::markers::{Change, Edit, ObjectName};

const NAME: &str = "messageTemplate";
const DEFAULT: &str = "Update from image update automation";
const LIMITS: Limits =
    Limits { steps: 1_000_000, memory: 8 << 20, call_depth: 50, time: Duration::from_secs(5) };
const NO_LOOKUPS: &[Function] = &[Function::new("getHostByName", &[Param::Text], |_, _| {
    Err(Error::new("a commit message cannot look up hosts"))
})];
/// Well below what the forges take.
const LONGEST_DESCRIPTION: usize = 30_000;

/// A Go struct.
struct Struct(&'static str, Vec<(&'static str, Value)>);

/// A Go map from objects to their changes.
struct ByObject(Vec<(Value, Value)>);

struct Automation(Key);

impl Object for Struct {
    fn type_name(&self) -> &'static str {
        self.0
    }

    fn fields(&self) -> Vec<(&'static str, Value)> {
        self.1.clone()
    }
}

impl Object for ByObject {
    fn type_name(&self) -> &'static str {
        "update.ObjectChanges"
    }

    fn entries(&self) -> Option<&[(Value, Value)]> {
        Some(&self.0)
    }
}

impl Object for Automation {
    fn type_name(&self) -> &'static str {
        "types.NamespacedName"
    }

    fn fields(&self) -> Vec<(&'static str, Value)> {
        vec![("Namespace", self.0.namespace.as_str().into()), ("Name", self.0.name.as_str().into())]
    }

    fn display(&self) -> Option<Str> {
        Some(self.0.to_string().into())
    }
}

/// `root` is `spec.update.path`, to which the template's file names are relative.
pub(super) fn render(
    settings: &CommitSettings,
    owner: &Key,
    root: &str,
    edits: &[Edit],
) -> Result<String, ReconcileError> {
    let all = || edits.iter().flat_map(|it| &it.changes);
    let relative = |path: &str| match path.strip_prefix(root).map(|it| it.trim_start_matches('/')) {
        Some("") | None => path.rsplit('/').next().unwrap_or_default().to_owned(),
        Some(rest) => rest.to_owned(),
    };
    let files = edits.iter().filter(|it| !it.changes.is_empty());
    let files = Map::from_iter(files.map(|it| (relative(&it.path), by_object(it.changes.iter()))));
    let changed = vec![
        ("FileChanges", files.into()),
        ("Changes", list(BTreeSet::from_iter(all().map(|it| &it.1)))),
        ("Objects", by_object(all())),
    ];
    let values = Map::from_iter(
        settings.message_template_values.iter().map(|(name, value)| (&**name, &**value)),
    );
    let data = vec![
        ("AutomationObject", Value::object(Automation(owner.clone()))),
        ("Changed", Value::object(Struct("update.Result", changed))),
        ("Values", values.with_type(Type::STRING_MAP).into()),
    ];
    let (functions, mut set) = (Functions::new(NO_LOOKUPS), Set::default());
    let template =
        Template::parse(NAME, non_empty(&settings.message_template).unwrap_or(DEFAULT), &functions);
    set.add(NAME, Arc::new(template.map_err(|it| explain(&it))?));
    let text = Executor::new(&set, &functions, LIMITS)
        .execute(NAME, Value::object(Struct("source.TemplateData", data)));
    let text = String::from_utf8_lossy(&text.map_err(|it| explain(&it))?).trim().to_owned();
    Ok(if text.is_empty() { DEFAULT.to_owned() } else { text })
}

fn explain(error: &Error) -> ReconcileError {
    let message = format!("spec.git.commit.messageTemplate: {error}");
    match ["field Updated", "field ImageResult"].iter().any(|it| message.contains(it)) {
        true => ReconcileError::stalled(
            "RemovedTemplateField",
            message + "; use .Changed.FileChanges, .Changed.Objects or .Changed.Changes",
        ),
        false => ReconcileError::stalled("InvalidTemplate", message),
    }
}

fn record<const N: usize>(name: &'static str, fields: [(&'static str, &String); N]) -> Value {
    Value::object(Struct(name, fields.map(|(name, text)| (name, text.as_str().into())).into()))
}

fn list<'a>(changes: impl IntoIterator<Item = &'a Change>) -> Value {
    let value = |it: &Change| {
        record(
            "update.Change",
            [("OldValue", &it.old), ("NewValue", &it.new), ("Setter", &it.setter)],
        )
    };
    List::new(changes.into_iter().map(value).collect()).into()
}

fn by_object<'a>(changes: impl Iterator<Item = &'a (ObjectName, Change)>) -> Value {
    let mut grouped = BTreeMap::<_, Vec<_>>::new();
    changes.for_each(|(object, change)| grouped.entry(object).or_default().push(change));
    let key = |it: &ObjectName| {
        let fields = [
            ("APIVersion", &it.api_version),
            ("Kind", &it.kind),
            ("Name", &it.name),
            ("Namespace", &it.namespace),
        ];
        record("update.ObjectIdentifier", fields)
    };
    Value::object(ByObject(
        grouped.into_iter().map(|(object, changes)| (key(object), list(changes))).collect(),
    ))
}

/// Markdown that lists what merging would change.
pub(super) fn description(owner: &Key, edits: &[Edit]) -> String {
    let mut text = format!(
        "The ImageUpdateAutomation {} keeps this up to date.\n",
        code_span(&owner.to_string())
    );
    for (path, change) in
        edits.iter().flat_map(|edit| edit.changes.iter().map(|it| (&edit.path, &it.1)))
    {
        let [path, old, new] =
            [path, &change.old, &change.new].map(|it| code_span(pawl_base::truncate(it, 500)));
        if text.len() > LONGEST_DESCRIPTION {
            return text + "\n- and more";
        }
        text += &format!("\n- {path}: {old} → {new}");
    }
    text
}
