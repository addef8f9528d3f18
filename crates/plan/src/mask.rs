//! Hides what may be secret in the two states of an object, and still shows what changed.

use std::collections::HashSet;

use pawl_base::redact::{MASK, Redactor, Taint};
use pawl_cluster::ObjectId;
use serde_json::{Map, Value};

use super::random;

/// Values that the API server fills in. They are public although no chart contains them.
const SERVER_DEFAULTS: &str = "TCP Always IfNotPresent Never OnFailure ClusterFirst ClusterIP Cluster None SingleStack IPv4 \
    RollingUpdate OrderedReady Retain Filesystem Opaque HTTP Allow NonIndexed TerminatingOrFailed File \
    /dev/termination-log default-scheduler 25% 420 600 deployment.kubernetes.io/revision";

pub fn allow_server_defaults(redactor: &Redactor) {
    if redactor.knows_secrets() {
        let mut screening = Taint::default().screen();
        screening.add_public(SERVER_DEFAULTS);
        redactor.learn(screening);
    }
}

/// Hides a Secret's data and, if a side has secret inputs, each line that is not known to be public.
pub fn mask(id: &ObjectId, before: &mut Value, after: &mut Value, redactors: [&Redactor; 2]) {
    let [old, new] = [&mut *before, &mut *after].map(|state| {
        let mut lines = HashSet::new();
        for_each_scalar(state, "", &mut |place, scalar| {
            lines.extend(lines_of(scalar).into_iter().map(|line| (place.to_owned(), line)));
        });
        lines
    });
    for (state, other, side, redactor) in
        [(before, new, "before", redactors[0]), (after, old, "after", redactors[1])]
    {
        let is_hidden = |place: &str, line: &str| {
            let is_data = place.starts_with("/data/") || place.starts_with("/stringData/");
            let is_secret =
                id.is_secret() && (is_data || place.ends_with("last-applied-configuration"));
            (is_secret || !redactor.is_public(line)) && ![random::NEW, random::OLD].contains(&line)
        };
        for_each_scalar(state, "", &mut |place, scalar| {
            let lines = lines_of(scalar);
            if lines.iter().any(|line| is_hidden(place, line)) {
                let shown = lines.into_iter().map(|line| match line {
                    line if !is_hidden(place, &line) => line,
                    line if other.contains(&(place.to_owned(), line.clone())) => MASK.to_owned(),
                    _ => format!("{MASK} ({side})"),
                });
                *scalar = shown.collect::<Vec<_>>().join("\n").into();
            }
        });
        mask_keys(state, redactor);
    }
}

fn lines_of(scalar: &Value) -> Vec<String> {
    match scalar {
        Value::String(text) => text.split('\n').map(str::to_owned).collect(),
        other => vec![other.to_string()],
    }
}

/// Visits each scalar with its path. A list item's `name` stands in for its index, so reordering changes no path.
fn for_each_scalar(value: &mut Value, place: &str, visit: &mut impl FnMut(&str, &mut Value)) {
    match value {
        Value::Object(fields) => {
            for (name, field) in fields {
                for_each_scalar(field, &format!("{place}/{name}"), visit);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                let name = item["name"].as_str().map_or_else(|| index.to_string(), str::to_owned);
                for_each_scalar(item, &format!("{place}/{name}"), visit);
            }
        }
        Value::Null => {}
        scalar => visit(place, scalar),
    }
}

/// The server adds fields of its own, so a key is hidden only if it was rendered from secret inputs.
fn mask_keys(value: &mut Value, redactor: &Redactor) {
    match value {
        Value::Object(fields) => {
            let (mut masked, mut count) = (Map::new(), 0);
            for (mut name, mut field) in std::mem::take(fields) {
                mask_keys(&mut field, redactor);
                if redactor.is_secret(&name) {
                    count += 1;
                    name = format!("{MASK} {count}");
                }
                masked.insert(name, field);
            }
            *fields = masked;
        }
        Value::Array(items) => items.iter_mut().for_each(|item| mask_keys(item, redactor)),
        _ => {}
    }
}
