//! Writes an object that repeats a key in a list, such as one container port under two names.
//!
//! The API server stores such an object, but refuses to apply it. Leaving an item out would break whatever uses its
//! name. So a dry run merges the object without the repeats, and its result is written with them put back.

use http::Method;
use pawl_base::retry;
use serde_json::Value;

use crate::apply::MOST_AMENDMENTS;
use crate::request::{Call, JSON};
use crate::{Applied, ApplyOptions, Cluster, Error, Object};

/// The lists that have repeats: the name of each, and the fields that make up an item's key.
pub(crate) struct Repeats(Vec<(String, Vec<String>)>);

impl Repeats {
    /// Reads lines such as `.spec.ports: duplicate entries for key [port=80,protocol="TCP"]`.
    pub(crate) fn named_in(refusal: &Error) -> Option<Self> {
        let list = |line: &str| {
            let (path, key) = line.split_once(": duplicate entries for key [")?;
            let fields = key.split(',').filter_map(|part| Some(part.split_once('=')?.0.to_owned()));
            Some((path.rsplit('.').next()?.to_owned(), fields.collect()))
        };
        let lists: Vec<_> = refusal.to_string().lines().filter_map(list).collect();
        (!lists.is_empty()).then_some(Self(lists))
    }

    /// `None` for an item of any other list.
    fn key(&self, list: &str, item: &Value) -> Option<Vec<Value>> {
        let (_, fields) = self.0.iter().find(|(name, fields)| {
            name == list && fields.first().is_some_and(|it| item.get(it).is_some())
        })?;
        let part = |field: &String| match &item[field] {
            Value::Null if field == "protocol" => "TCP".into(),
            value => value.clone(),
        };
        Some(fields.iter().map(part).collect())
    }

    /// Keeps the first item of each key. `name` is that of the field that holds `value`.
    fn remove(&self, name: &str, value: &mut Value) {
        match value {
            Value::Object(fields) => fields.iter_mut().for_each(|(name, it)| self.remove(name, it)),
            Value::Array(items) => {
                let mut seen = std::collections::HashSet::new();
                items.retain(|item| self.key(name, item).is_none_or(|key| seen.insert(key)));
                items.iter_mut().for_each(|item| self.remove("", item));
            }
            _ => {}
        }
    }

    /// Gives `merged` the lists of `wanted`, followed by the items that others have added.
    fn restore(&self, name: &str, wanted: &Value, merged: &mut Value) {
        match (wanted, merged) {
            (Value::Object(wanted), Value::Object(merged)) => {
                for (name, merged) in merged {
                    wanted.get(name).inspect(|wanted| self.restore(name, wanted, merged));
                }
            }
            (Value::Array(wanted), Value::Array(merged)) => {
                let keys: std::collections::HashSet<_> =
                    wanted.iter().filter_map(|item| self.key(name, item)).collect();
                if keys.is_empty() {
                    for item in wanted {
                        let namesake = merged.iter_mut().find(|it| it["name"] == item["name"]);
                        namesake.into_iter().for_each(|it| self.restore("", item, it));
                    }
                } else if keys.len() < wanted.len() {
                    merged.retain(|item| self.key(name, item).is_none_or(|it| !keys.contains(&it)));
                    merged.splice(..0, wanted.iter().cloned());
                }
            }
            _ => {}
        }
    }
}

impl Cluster {
    pub(crate) async fn write_with_repeats(
        &self,
        object: &Object,
        mut repeats: Repeats,
        options: ApplyOptions,
    ) -> Result<Applied, Error> {
        let trial = ApplyOptions { dry_run: true, ..options };
        let mut single = object.clone();
        // The server names only the first lists that it finds.
        for _ in 0..MOST_AMENDMENTS {
            single.fields_mut().for_each(|(name, value)| repeats.remove(name, value));
            let refusal = self.apply_as_is(&single, trial).await.err();
            let Some(more) = refusal.as_ref().and_then(Repeats::named_in) else { break };
            repeats.0.extend(more.0);
        }
        let resource = self.resource(&object.id.api_version, &object.id.kind).await?;
        let write = || async {
            let Applied { live: mut merged, created } = self.apply_as_is(&single, trial).await?;
            repeats.restore("", object.body(), &mut merged);
            let call = match created {
                true => Call::collection(&resource, &object.id.namespace)?.sending(
                    Method::POST,
                    JSON,
                    object.body(),
                ),
                false => {
                    Call::object(&resource, &object.id.key())?.sending(Method::PUT, JSON, &merged)
                }
            };
            let call = call.query("fieldManager", self.manager.name());
            let call = if options.dry_run { call.query("dryRun", "All") } else { call };
            Ok(Applied { live: self.json(&call).await?, created })
        };
        let applied = retry::briefly(|error: &Error| error.code() == Some(409), write).await?;
        if !options.dry_run {
            // A later apply removes only the fields that an apply has set.
            self.adopt_own_fields(&object.id, &applied.live).await?;
        }
        Ok(applied)
    }
}
