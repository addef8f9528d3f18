//! Moving objects into a namespace.

use crate::budget::Budget;
use crate::error::Problem;
use crate::fields::{FieldSpec, Make};
use crate::node::Node;
use crate::openapi::OpenApi;
use crate::resource::Resource;

#[derive(Default)]
pub(crate) struct Move<'a> {
    pub(crate) namespace: &'a str,
    pub(crate) specs: &'a [FieldSpec],
    pub(crate) unset_only: bool,
    pub(crate) subjects: Subjects,
    pub(crate) openapi: Option<&'a OpenApi>,
}

/// The subjects of role bindings that move as well. Others follow their ServiceAccount, by name.
#[derive(Clone, Copy, Debug, Default, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Subjects {
    #[default]
    DefaultOnly,
    AllServiceAccounts,
    None,
}

impl Move<'_> {
    pub(crate) fn transform(
        &self,
        resources: &mut [Resource],
        budget: &Budget,
    ) -> Result<(), Problem> {
        let mut moved = resources.iter_mut().filter(|_| !self.namespace.is_empty());
        moved.try_for_each(|resource| self.one(resource, budget))
    }

    fn one(&self, resource: &mut Resource, budget: &Budget) -> Result<(), Problem> {
        let set = |field: &mut Node| {
            if !self.unset_only || field.text().is_empty() {
                field.set_text(self.namespace);
            }
            budget.place(field, 0)
        };
        resource.remember_id();
        let gvk = resource.id().gvk;
        let is_binding = matches!(gvk.kind, "RoleBinding" | "ClusterRoleBinding");
        let is_core = gvk.group.is_empty() && gvk.version == "v1";
        if !gvk.is_cluster_scoped() && !self.openapi.is_some_and(|it| it.is_cluster_scoped(gvk)) {
            set(resource.metadata().field("namespace"))?;
        }
        if is_binding && let Some(Node::List(subjects)) = resource.body.get_mut("subjects") {
            let mut moved = subjects.iter_mut().filter(|subject| match self.subjects {
                Subjects::DefaultOnly => subject.get("name").text() == "default",
                Subjects::AllServiceAccounts => subject.get("kind").text() == "ServiceAccount",
                Subjects::None => false,
            });
            moved.try_for_each(|subject| set(subject.field("namespace")))?;
        }
        let is_left = |spec: &&FieldSpec| match spec.path.as_str() {
            "metadata/namespace" => false,
            "metadata/name" => is_core,
            "subjects/namespace" => !is_binding || spec.kind.is_empty(),
            _ => true,
        };
        self.specs.iter().filter(is_left).try_for_each(|spec| {
            spec.apply(resource, Make::Scalar, &mut |field| {
                spec.scalar(field)?;
                set(field)
            })
        })
    }
}
