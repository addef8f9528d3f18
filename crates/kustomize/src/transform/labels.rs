//! Adding labels and annotations.

use std::collections::BTreeMap;

use crate::budget::{Budget, NODE_BYTES};
use crate::config::Config;
use crate::error::Problem;
use crate::fields::{self, FieldSpec, Make};
use crate::node::Node;
use crate::resource::Resource;

pub(crate) type Pairs = BTreeMap<String, String>;

/// An entry of `labels`.
#[derive(Debug, Default, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Labels {
    pairs: Pairs,
    include_selectors: bool,
    include_templates: bool,
    fields: Vec<FieldSpec>,
}

impl Labels {
    pub(crate) fn transform(
        &self,
        config: &Config,
        resources: &mut [Resource],
        budget: &Budget,
    ) -> Result<(), Problem> {
        let mut specs = self.fields.clone();
        fields::merge(&mut specs, &config.labels)?;
        let own =
            [FieldSpec { path: "metadata/labels".into(), create: true, ..FieldSpec::default() }];
        if self.include_selectors {
            fields::merge(&mut specs, &config.common_labels)?;
        } else {
            if self.include_templates {
                fields::merge(&mut specs, &config.template_labels)?;
            }
            fields::merge(&mut specs, &own)?;
        }
        add(&self.pairs, &specs, resources, budget)
    }
}

pub(crate) fn add(
    pairs: &Pairs,
    specs: &[FieldSpec],
    resources: &mut [Resource],
    budget: &Budget,
) -> Result<(), Problem> {
    for spec in specs.iter().filter(|_| !pairs.is_empty()) {
        let mut fill = |map: &mut Node| match map {
            Node::Map(_) => pairs.iter().try_for_each(|(key, value)| {
                map.field(key).set_text(value);
                budget.spend(NODE_BYTES + key.len() + value.len())
            }),
            _ if map.is_null() => Ok(()),
            _ => Err(spec.misfit("expected a map")),
        };
        resources.iter_mut().try_for_each(|it| spec.apply(it, Make::Map, &mut fill))?;
    }
    Ok(())
}
