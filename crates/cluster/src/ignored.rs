//! The fields of objects that a user lets differ from their manifests.

use pawl_api::helm::DriftIgnore;
use pawl_base::recast;
use pawl_kustomize::{Matcher, Selector};
use serde_json::Value;

pub struct IgnoredFields<'a>(Vec<(Matcher, &'a [String])>);

impl<'a> IgnoredFields<'a> {
    pub fn new(rules: &'a [DriftIgnore]) -> Result<Self, pawl_kustomize::Error> {
        let compile = |rule: &'a DriftIgnore| {
            Ok((
                recast::<Option<Selector>>(&rule.target)?.unwrap_or_default().compile()?,
                &rule.paths[..],
            ))
        };
        rules.iter().map(compile).collect::<Result<_, _>>().map(Self)
    }

    /// The JSON pointers to ignore in `object`. An empty pointer means the whole object.
    pub fn of(&self, object: &Value) -> Vec<&'a str> {
        let chosen = self.0.iter().filter(|(matcher, _)| matcher.matches(object));
        chosen.flat_map(|(_, paths)| paths.iter().map(String::as_str)).collect()
    }
}
