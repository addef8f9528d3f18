//! Making references follow the objects that were renamed or moved.

use std::collections::HashMap;

use crate::budget::Budget;
use crate::config::NameReference;
use crate::error::{Error, Locate, Problem};
use crate::fields::{FieldSpec, Make};
use crate::node::Node;
use crate::resource::{Gvk, Resource};

pub(crate) fn follow(
    rules: &[NameReference],
    all: &mut [Resource],
    budget: &Budget,
) -> Result<(), Error> {
    let known: Vec<_> = all.iter().map(Resource::without_content).collect();
    let mut by_former_name: HashMap<_, Vec<&Resource>> = HashMap::new();
    for resource in &known {
        for id in resource.former_ids() {
            let named = by_former_name.entry(id.name).or_default();
            if !named.last().is_some_and(|last| std::ptr::eq(*last, resource)) {
                named.push(resource);
            }
        }
    }
    for (resource, referrer) in all.iter_mut().zip(&known) {
        let (gvk, own) = (referrer.first_id().gvk, Referrer::new(referrer, &resource.body));
        for rule in rules {
            for spec in rule.field_specs.iter().filter(|spec| spec.gvk().selects(gvk)) {
                let search = Search {
                    known: &known,
                    by_former_name: &by_former_name,
                    from: &own,
                    kind: rule.gvk(),
                    spec,
                    budget,
                };
                spec.visit(resource, Make::Nothing, &mut |field| search.update(field))
                    .at(&referrer.source)?;
            }
        }
    }
    Ok(())
}

struct Referrer<'a> {
    resource: &'a Resource,
    /// A RoleBinding can also see into the namespaces of its ServiceAccounts.
    subject_namespaces: Vec<String>,
    /// The group and kind of its `roleRef`.
    role: Option<(String, String)>,
}

impl<'a> Referrer<'a> {
    fn new(resource: &'a Resource, body: &Node) -> Self {
        let is_binding = resource.id().gvk.kind == "RoleBinding";
        let subjects = body.get("subjects").items().iter();
        let accounts =
            subjects.filter(|it| is_binding && it.get("kind").text() == "ServiceAccount");
        let role = body.get("roleRef");
        let role = role.find("apiGroup").zip(role.find("kind"));
        Self {
            resource,
            subject_namespaces: accounts
                .filter_map(|it| Some(it.find("namespace")?.text().into()))
                .collect(),
            role: role.map(|(group, kind)| (group.text().into(), kind.text().into())),
        }
    }

    fn shares_scope(&self, other: &Resource) -> bool {
        let (own, other) = (self.resource.id(), other.id());
        own.gvk.is_cluster_scoped()
            || other.gvk.is_cluster_scoped()
            || own.settled().namespace == other.settled().namespace
    }

    fn sees(&self, other: &Resource) -> bool {
        self.shares_scope(other)
            || self.subject_namespaces.iter().any(|it| it == other.id().namespace)
    }

    /// Whether both got the same outermost prefixes and suffixes. `if_one_has_none` is the answer
    /// where only one of them got any.
    fn is_decorated_like(&self, other: &Resource, if_one_has_none: bool) -> bool {
        let agree = |a: &[String], b: &[String]| match (a.is_empty(), b.is_empty()) {
            (true, false) | (false, true) => if_one_has_none,
            _ => a.ends_with(b) || b.ends_with(a),
        };
        agree(&self.resource.prefixes, &other.prefixes)
            && agree(&self.resource.suffixes, &other.suffixes)
    }
}

/// A search for what one field of one object refers to.
struct Search<'a> {
    known: &'a [Resource],
    by_former_name: &'a HashMap<&'a str, Vec<&'a Resource>>,
    from: &'a Referrer<'a>,
    kind: Gvk<'a>,
    spec: &'a FieldSpec,
    budget: &'a Budget,
}

impl<'a> Search<'a> {
    fn update(&self, field: &mut Node) -> Result<(), Problem> {
        match field {
            Node::List(items) => items.iter_mut().try_for_each(|item| self.update(item)),
            Node::Scalar(_) => {
                let found = self.choose(field.text(), None, |a, b| a.id().name == b.id().name)?;
                found.map_or(Ok(()), |found| self.set(field, found.id().name))
            }
            Node::Map(fields) => {
                let name = fields.get("name").ok_or_else(|| self.spec.misfit("it has no name"))?;
                let namespace = fields.get("namespace").map(Node::spelling);
                let is_same = |a: &Resource, b: &Resource| {
                    (a.id().name, a.id().namespace) == (b.id().name, b.id().namespace)
                };
                let Some(found) = self.choose(name.text(), namespace, is_same)? else {
                    return Ok(());
                };
                let parts = [("name", found.id().name), ("namespace", found.id().namespace)];
                let mut given = parts.into_iter().filter(|(_, text)| !text.is_empty());
                given.try_for_each(|(key, text)| self.set(field.field(key), text))
            }
        }
    }

    fn set(&self, field: &mut Node, text: &str) -> Result<(), Problem> {
        field.set_text(text);
        self.budget.spend(text.len())
    }

    fn choose(
        &self,
        name: &str,
        namespace: Option<&str>,
        is_same: impl Fn(&Resource, &Resource) -> bool,
    ) -> Result<Option<&'a Resource>, Problem> {
        let named = self.by_former_name.get(name).into_iter().flatten();
        let mut found: Vec<_> = named.copied().filter(|it| self.could_mean(it)).collect();
        if let Some(namespace) = namespace.filter(|_| !found.is_empty()) {
            // The namespace is an original one if any object started there, and else a present one.
            let began_there = |it: &Resource| it.first_id().settled().namespace == namespace;
            match self.known.iter().any(|it| began_there(it) && self.from.sees(it)) {
                true => found.retain(|it| began_there(it)),
                false => found.retain(|it| it.id().settled().namespace == namespace),
            }
        }
        for if_one_has_none in [true, false] {
            if found.len() > 1 {
                found.retain(|it| self.from.is_decorated_like(it, if_one_has_none));
            }
        }
        match found.split_first() {
            Some((first, others)) if !others.iter().all(|other| is_same(first, other)) => {
                Err(Problem::SeveralMatches(format!("the name {name:?} in {}", self.spec.path)))
            }
            _ => Ok(found.first().copied()),
        }
    }

    fn could_mean(&self, other: &Resource) -> bool {
        let was = |kind: Gvk<'_>| other.former_ids().any(|id| kind.selects(id.gvk));
        let role = self.from.role.as_ref().filter(|_| self.spec.path.ends_with("roleRef/name"));
        was(self.kind)
            && role.is_none_or(|(group, kind)| was(Gvk { group, version: "", kind }))
            && match other.id().gvk.kind {
                "ServiceAccount" => self.from.sees(other),
                _ => self.from.shares_scope(other),
            }
    }
}
