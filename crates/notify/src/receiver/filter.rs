//! The CEL expressions that choose among a Receiver's objects.

use pawl_api::notification::ReceiverSpec;
use pawl_base::ReconcileError;
use pawl_cluster::Expression;

/// For each of the Receiver's resources, all that an object must pass.
pub(super) struct Filters(pub(super) Vec<Vec<Expression>>);

impl Filters {
    pub(super) fn of(spec: &ReceiverSpec) -> Result<Self, ReconcileError> {
        let common =
            Expression::of_optional("spec.resourceFilter", spec.resource_filter.as_deref())?;
        let each = spec.resources.iter().enumerate().map(|(index, it)| {
            let own = Expression::of_optional(
                &format!("spec.resources[{index}].filter"),
                it.filter.as_deref(),
            )?;
            Ok(common.iter().cloned().chain(own).collect())
        });
        each.collect::<Result<_, _>>().map(Self)
    }
}
