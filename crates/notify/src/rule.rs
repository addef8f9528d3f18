//! An Alert, made ready to match objects and messages.

use std::sync::Arc;

use kube::ResourceExt;
use pawl_api::Key;
use pawl_api::notification::{
    Alert, EVENT_SOURCES, EventSeverity, SelectableKind, Selection, TEMPLATE,
};
use pawl_controller::{Involved, Options};
use regex::{Regex, RegexBuilder};
use serde_json::json;

use crate::notice::{Notice, Role};
use crate::template::{Context, MessageTemplate, Variables};

const MOST_BYTES_OF_A_REGEX: usize = 1 << 20;

pub(crate) struct Rule {
    pub(crate) alert: Arc<Alert>,
    pub(crate) provider: Key,
    sources: Vec<Source>,
    inclusions: Vec<Regex>,
    exclusions: Vec<Regex>,
    template: Option<MessageTemplate>,
}

struct Source {
    key: Key,
    selection: Selection,
}

impl Rule {
    /// Also says what is wrong with the Alert. Those parts are left out, so that it still reports what it can.
    pub(crate) fn new(alert: Arc<Alert>, options: &Options) -> (Self, Vec<String>) {
        let (own, spec, mut faults) = (Key::of(&*alert), &alert.spec, Vec::new());
        let mut selections = spec.event_sources.clone();
        for name in alert
            .annotations()
            .get(EVENT_SOURCES)
            .iter()
            .flat_map(|it| it.split(','))
            .map(str::trim)
        {
            match selection(name) {
                Some(found) => selections.push(found),
                None => faults.push(format!(
                    "{EVENT_SOURCES}: {name:?} is not KIND/NAME or KIND/NAMESPACE/NAME"
                )),
            }
        }
        let mut sources = Vec::new();
        for selection in selections {
            let key = own.refer(selection.namespace.as_deref(), &selection.name);
            match (SelectableKind::named(&selection.kind), options.check_reference(&own, &key)) {
                (None, _) => {
                    faults.push(format!("pawl does not report on the kind {:?}", selection.kind))
                }
                (_, Err(error)) => faults.push(error.message),
                _ => sources.push(Source { key, selection }),
            }
        }
        let [inclusions, exclusions] = [&spec.inclusion_list, &spec.exclusion_list].map(|list| {
            let compile =
                |text: &String| RegexBuilder::new(text).size_limit(MOST_BYTES_OF_A_REGEX).build();
            Vec::from_iter(
                list.iter().filter_map(|it| {
                    compile(it).map_err(|error| faults.push(error.to_string())).ok()
                }),
            )
        });
        let template = alert.annotations().get(TEMPLATE).map(|text| MessageTemplate::new(text));
        let template = template.and_then(|it| {
            it.map_err(|error| faults.push(format!("{TEMPLATE} cannot be used: {error}"))).ok()
        });
        let provider = own.refer(None, &spec.provider_ref.name);
        (Self { provider, sources, inclusions, exclusions, template, alert }, faults)
    }

    /// Whether it would come out the same from this version of its Alert.
    pub(crate) fn is_of(&self, alert: &Alert) -> bool {
        let is_same = |name| self.alert.annotations().get(name) == alert.annotations().get(name);
        self.alert.uid() == alert.uid()
            && self.alert.spec == alert.spec
            && self.alert.labels() == alert.labels()
            && [EVENT_SOURCES, TEMPLATE].into_iter().all(is_same)
    }

    pub(crate) fn selects(&self, involved: &Involved) -> bool {
        let reference = &involved.reference;
        self.sources.iter().any(|Source { key, selection }| {
            selection.kind == involved.kind()
                && reference.namespace.as_ref() == Some(&key.namespace)
                && (key.name == "*" || reference.name.as_ref() == Some(&key.name))
                && selection
                    .match_labels
                    .iter()
                    .flatten()
                    .all(|(name, value)| involved.labels.get(name) == Some(value))
        })
    }

    pub(crate) fn admits(&self, severity: EventSeverity, message: &str) -> bool {
        let (spec, matches) =
            (&self.alert.spec, |list: &[Regex]| list.iter().any(|it| it.is_match(message)));
        (severity == EventSeverity::Error || spec.event_severity != Some(EventSeverity::Error))
            && (spec.inclusion_list.is_empty() || matches(&self.inclusions))
            && !matches(&self.exclusions)
    }

    /// The text of a notice.
    pub(crate) fn word(&self, notice: &Notice, message: &str, context: &Context) -> String {
        let recovered = matches!(notice.role, Role::Closes { .. });
        let variables = Variables {
            kind: notice.kind(),
            namespace: notice.namespace(),
            name: notice.name(),
            severity: notice.severity.to_string(),
            reason: &notice.reason,
            message,
            metadata: &notice.metadata,
            recovered,
            context,
        };
        let mut text = match self.template.as_ref().map(|it| it.render(&variables)) {
            Some(Ok(text)) if !text.trim().is_empty() => return text,
            Some(Err(error)) => format!("{message}\n({TEMPLATE} cannot be used: {error})"),
            _ if recovered => return format!("Resolved: {message}"),
            _ => message.to_owned(),
        };
        if matches!(notice.role, Role::Opens { .. }) {
            let lines = [
                ("Commit", &context.commit),
                ("Strategy", &context.strategy),
                ("Next", &context.next),
            ];
            text.extend(
                lines
                    .into_iter()
                    .filter_map(|(label, it)| Some(format!("\n{label}: {}", it.as_ref()?))),
            );
        }
        text
    }
}

fn selection(text: &str) -> Option<Selection> {
    let fields = match Vec::from_iter(text.split('/'))[..] {
        [kind, name] => json!({ "kind": kind, "name": name }),
        [kind, namespace, name] => json!({ "kind": kind, "namespace": namespace, "name": name }),
        _ => return None,
    };
    serde_json::from_value(fields).ok()
}
