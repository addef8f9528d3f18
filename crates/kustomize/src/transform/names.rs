//! Prefixes and suffixes of names.

use crate::budget::Budget;
use crate::error::Problem;
use crate::fields::{FieldSpec, Make};
use crate::resource::Resource;
use crate::scalar::Scalar;

#[derive(Clone, Copy)]
pub(crate) enum End {
    Prefix,
    Suffix,
}

pub(crate) fn add(
    end: End,
    text: &str,
    specs: &[FieldSpec],
    resources: &mut [Resource],
    budget: &Budget,
) -> Result<(), Problem> {
    for resource in resources.iter_mut().filter(|it| !text.is_empty() && can_be_renamed(it)) {
        for spec in specs {
            if !spec.gvk().selects(resource.first_id().gvk) {
                continue;
            }
            if spec.path == "metadata/name" {
                resource.remember_id();
                match end {
                    End::Prefix => resource.prefixes.push(text.to_owned()),
                    End::Suffix => resource.suffixes.push(text.to_owned()),
                }
            }
            spec.apply(resource, Make::Scalar, &mut |field| {
                let name = spec.scalar(field)?;
                name.overwrite(Scalar::string(&match end {
                    End::Prefix => format!("{text}{}", name.text),
                    End::Suffix => format!("{}{text}", name.text),
                }));
                budget.spend(name.text.len())
            })?;
        }
    }
    Ok(())
}

fn can_be_renamed(resource: &Resource) -> bool {
    let gvk = resource.first_id().gvk;
    !matches!(
        (gvk.group, gvk.kind),
        (_, "CustomResourceDefinition" | "Namespace") | ("apiregistration.k8s.io", "APIService")
    )
}
