//! The fields that each transformer changes, which `configurations` can add to.

mod defaults;

use crate::error::Problem;
use crate::fields::{self, FieldSpec};
use crate::order::kind_key;
use crate::resource::Gvk;

pub(crate) use defaults::DEFAULTS;

#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Config {
    pub(crate) name_prefix: Vec<FieldSpec>,
    pub(crate) name_suffix: Vec<FieldSpec>,
    pub(crate) namespace: Vec<FieldSpec>,
    pub(crate) common_labels: Vec<FieldSpec>,
    pub(crate) labels: Vec<FieldSpec>,
    pub(crate) template_labels: Vec<FieldSpec>,
    pub(crate) common_annotations: Vec<FieldSpec>,
    pub(crate) var_reference: Vec<FieldSpec>,
    pub(crate) images: Vec<FieldSpec>,
    pub(crate) replicas: Vec<FieldSpec>,
    pub(crate) name_reference: Vec<NameReference>,
}

/// A kind, and the fields that hold names of its objects.
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct NameReference {
    group: String,
    version: String,
    kind: String,
    pub(crate) field_specs: Vec<FieldSpec>,
}

impl NameReference {
    pub(crate) fn gvk(&self) -> Gvk<'_> {
        Gvk { group: &self.group, version: &self.version, kind: &self.kind }
    }
}

impl Config {
    pub(crate) fn merge(&mut self, mut more: Self) -> Result<(), Problem> {
        more.sort();
        for (specs, more) in self.lists().into_iter().zip(more.lists()) {
            fields::merge(specs, more)?;
        }
        for new in more.name_reference {
            match self.name_reference.iter_mut().find(|old| old.gvk() == new.gvk()) {
                Some(old) => fields::merge(&mut old.field_specs, &new.field_specs)?,
                None => self.name_reference.push(new),
            }
        }
        self.sort();
        Ok(())
    }

    /// The order decides which of two overlapping specs survives a merge.
    fn sort(&mut self) {
        for specs in self.lists() {
            specs.sort_by_cached_key(|spec| kind_key(spec.gvk()));
        }
        self.name_reference.sort_by_cached_key(|reference| kind_key(reference.gvk()));
    }

    fn lists(&mut self) -> [&mut Vec<FieldSpec>; 10] {
        [
            &mut self.name_prefix,
            &mut self.name_suffix,
            &mut self.namespace,
            &mut self.common_labels,
            &mut self.labels,
            &mut self.template_labels,
            &mut self.common_annotations,
            &mut self.var_reference,
            &mut self.images,
            &mut self.replicas,
        ]
    }
}
