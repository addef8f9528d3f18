//! An object during a build, and the names that it has had.

use std::collections::HashMap;
use std::fmt;

use serde_json::Value;

use crate::error::{Error, Location, Problem};
use crate::node::Node;

/// Stands for the namespace of an object that cannot have one. Selectors can see it.
const NO_NAMESPACE: &str = "_non_namespaceable_";

#[derive(Debug, Default)]
pub(crate) struct Resource {
    /// Null once a patch has deleted it.
    pub(crate) body: Node,
    pub(crate) source: Location,
    /// Oldest first.
    pub(crate) history: Vec<Former>,
    pub(crate) prefixes: Vec<String>,
    pub(crate) suffixes: Vec<String>,
    pub(crate) making: Making,
    /// The names of the `vars` that are read from it.
    pub(crate) vars: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Making {
    #[default]
    Read,
    Generated,
    /// Generated, and its name will get a hash of its content.
    Hashed,
}

#[derive(Clone, Debug)]
pub(crate) struct Former {
    kind: String,
    name: String,
    namespace: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Gvk<'a> {
    pub(crate) group: &'a str,
    pub(crate) version: &'a str,
    pub(crate) kind: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Id<'a> {
    pub(crate) gvk: Gvk<'a>,
    pub(crate) name: &'a str,
    pub(crate) namespace: &'a str,
}

impl<'a> Gvk<'a> {
    pub(crate) fn new(api_version: &'a str, kind: &'a str) -> Self {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        Self { group, version, kind }
    }

    /// An empty part of `self` selects anything.
    pub(crate) fn selects(self, other: Gvk<'_>) -> bool {
        [(self.kind, other.kind), (self.group, other.group), (self.version, other.version)]
            .iter()
            .all(|(wanted, found)| wanted.is_empty() || wanted == found)
    }

    /// Kustomize knows the kinds of Kubernetes 1.21, and takes all others to be namespaced.
    pub(crate) fn is_cluster_scoped(self) -> bool {
        const BOTH: &[&str] = &["v1", "v1beta1"];
        let versions = match (self.group.strip_suffix(".k8s.io").unwrap_or(self.group), self.kind) {
            ("", "Namespace" | "Node" | "PersistentVolume" | "ComponentStatus") => &BOTH[..1],
            ("policy", "PodSecurityPolicy")
            | ("flowcontrol.apiserver", "FlowSchema" | "PriorityLevelConfiguration") => &BOTH[1..],
            ("rbac.authorization", "ClusterRole" | "ClusterRoleBinding")
            | ("admissionregistration", "MutatingWebhookConfiguration")
            | ("admissionregistration", "ValidatingWebhookConfiguration")
            | ("apiextensions", "CustomResourceDefinition")
            | ("apiregistration", "APIService")
            | ("certificates", "CertificateSigningRequest")
            | ("networking", "IngressClass")
            | ("node", "RuntimeClass")
            | ("scheduling", "PriorityClass")
            | ("storage", "CSIDriver" | "CSINode" | "StorageClass" | "VolumeAttachment") => BOTH,
            _ => &[],
        };
        versions.contains(&self.version)
    }
}

impl<'a> Id<'a> {
    pub(crate) fn of(body: &'a Node) -> Self {
        let metadata = body.get("metadata");
        Self {
            gvk: Gvk::new(body.get("apiVersion").text(), body.get("kind").text()),
            name: metadata.get("name").text(),
            namespace: metadata.get("namespace").text(),
        }
    }

    /// With the namespace that counts, so that two ids of one object are equal.
    pub(crate) fn settled(self) -> Self {
        let namespace = match self.namespace {
            _ if self.gvk.is_cluster_scoped() => NO_NAMESPACE,
            "" => "default",
            namespace => namespace,
        };
        Self { namespace, ..self }
    }
}

impl fmt::Display for Id<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [self.gvk.kind, self.namespace, self.name];
        let parts: Vec<_> =
            parts.into_iter().filter(|it| !["", NO_NAMESPACE].contains(it)).collect();
        f.write_str(&parts.join("/"))
    }
}

impl Resource {
    pub(crate) fn new(body: Node, source: Location) -> Self {
        Self { body, source, ..Self::default() }
    }

    pub(crate) fn id(&self) -> Id<'_> {
        Id::of(&self.body)
    }

    pub(crate) fn former_ids(&self) -> impl Iterator<Item = Id<'_>> {
        let gvk = self.id().gvk;
        self.history.iter().map(move |Former { kind, name, namespace }| Id {
            gvk: Gvk { kind, ..gvk },
            name,
            namespace,
        })
    }

    pub(crate) fn ids(&self) -> impl Iterator<Item = Id<'_>> {
        self.former_ids().chain([self.id()])
    }

    pub(crate) fn first_id(&self) -> Id<'_> {
        self.former_ids().next().unwrap_or_else(|| self.id())
    }

    pub(crate) fn answers_to(&self, id: Id<'_>) -> bool {
        self.ids().any(|own| own.name == id.name && own.settled() == id.settled())
    }

    /// Called before the id changes, so that references to it can follow.
    pub(crate) fn remember_id(&mut self) {
        let Id { gvk, name, namespace } = self.id().settled();
        let former =
            Former { kind: gvk.kind.into(), name: name.into(), namespace: namespace.into() };
        self.history.push(former);
    }

    /// A copy with only what identifies it.
    pub(crate) fn without_content(&self) -> Self {
        let mut body = Node::default();
        for key in ["apiVersion", "kind"] {
            *body.field(key) = self.body.get(key).clone();
        }
        for key in ["name", "namespace"] {
            *body.field("metadata").field(key) = self.body.get("metadata").get(key).clone();
        }
        Self {
            history: self.history.clone(),
            prefixes: self.prefixes.clone(),
            suffixes: self.suffixes.clone(),
            ..Self::new(body, self.source.clone())
        }
    }

    pub(crate) fn metadata(&mut self) -> &mut Node {
        self.body.field("metadata")
    }

    /// Runs `change`, and names the object in its error.
    pub(crate) fn edit(
        &mut self,
        change: impl FnOnce(&mut Node) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        change(&mut self.body).map_err(|problem| problem.about(self.id()))
    }
}

/// The part of an object that says which it is.
pub(crate) fn head(object: &Value) -> Node {
    let keys = ["apiVersion", "kind", "metadata"];
    Node::Map(keys.map(|key| (key.to_owned(), (&object[key]).into())).into())
}

/// The position of the one resource that passes `test`.
pub(crate) fn only(
    resources: &[Resource],
    wanted: impl fmt::Display,
    test: impl Fn(&Resource) -> bool,
) -> Result<usize, Problem> {
    let mut found = resources.iter().enumerate().filter(|(_, it)| test(it));
    match (found.next(), found.next()) {
        (Some((position, _)), None) => Ok(position),
        (None, _) => Err(Problem::NoMatch(wanted.to_string())),
        _ => Err(Problem::SeveralMatches(wanted.to_string())),
    }
}

pub(crate) fn check_unique<'a>(
    objects: impl IntoIterator<Item = (Id<'a>, &'a Location)>,
) -> Result<(), Error> {
    let mut seen = HashMap::new();
    for (id, source) in objects {
        if let Some(first) = seen.insert(id.settled(), source) {
            let first = first.clone();
            return Err(Problem::DuplicateObject { object: id.to_string(), first }.at(source));
        }
    }
    Ok(())
}

/// Runs a step of a build on objects that come from elsewhere. On an error, none is changed.
pub(crate) fn on_values(
    objects: &mut [Value],
    step: impl FnOnce(&mut [Resource]) -> Result<(), Problem>,
) -> Result<(), Error> {
    let mut resources: Vec<_> =
        objects.iter().map(|it| Resource::new(it.into(), Location::default())).collect();
    step(&mut resources).map_err(Error::alone)?;
    objects.iter_mut().zip(resources).for_each(|(object, it)| *object = it.body.to_json());
    Ok(())
}
