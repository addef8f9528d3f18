//! Setting the number of replicas.

use crate::error::Problem;
use crate::fields::{FieldSpec, Make};
use crate::resource::Resource;
use crate::scalar::Scalar;

#[derive(Debug, Default, serde::Deserialize)]
#[serde(default)]
pub(crate) struct Replicas {
    name: String,
    count: i64,
}

impl Replicas {
    pub(crate) fn transform(
        &self,
        specs: &[FieldSpec],
        all: &mut [Resource],
    ) -> Result<(), Problem> {
        let mut result =
            Err(Problem::NoMatch(format!("{}, among the kinds with replicas", self.name)));
        for spec in specs {
            let is_named = |it: &&mut Resource| {
                it.ids().any(|id| id.name == self.name && spec.gvk().selects(id.gvk))
            };
            for resource in all.iter_mut().filter(is_named) {
                spec.apply(resource, Make::Scalar, &mut |field| {
                    spec.scalar(field)?.overwrite(Scalar::unquoted(&self.count.to_string()));
                    Ok(())
                })?;
                result = Ok(());
            }
        }
        result
    }
}
