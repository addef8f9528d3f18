//! Kustomize's strategic merge. It differs from kubectl's: the patch's list items come first, and
//! the whole object is tidied, so that blank fields and repeated list items go.

use std::collections::{HashMap, HashSet};

use super::schema::Schema;
use crate::error::Problem;
use crate::node::{Map, Node};
use crate::openapi::OpenApi;

const DIRECTIVE: &str = "$patch";

#[derive(PartialEq)]
enum Directive {
    Merge,
    Replace,
    Delete,
}

impl Directive {
    fn of(patch: &Node) -> Result<Self, Problem> {
        let marked = patch.items().iter().find(|item| is_directive(item)).unwrap_or(patch);
        match marked.find(DIRECTIVE).map(Node::text) {
            None | Some("merge") => Ok(Self::Merge),
            Some("replace") => Ok(Self::Replace),
            Some("delete") => Ok(Self::Delete),
            Some(_) => Err(Problem::Invalid("$patch must be merge, replace or delete")),
        }
    }
}

/// An item that speaks for its whole list.
fn is_directive(item: &Node) -> bool {
    item.fields().is_some_and(|fields| fields.len() == 1 && fields.contains_key(DIRECTIVE))
}

/// Null if the patch deletes the object.
pub(super) fn object(old: Node, patch: &Node, openapi: Option<&OpenApi>) -> Result<Node, Problem> {
    Ok(Place { name: "", schema: None, openapi }.value(Some(old), Some(patch))?.unwrap_or_default())
}

#[derive(Clone, Copy)]
struct Place<'a> {
    name: &'a str,
    schema: Option<Schema<'a>>,
    openapi: Option<&'a OpenApi>,
}

impl Place<'_> {
    /// `None` is a field that is not there.
    fn value(self, old: Option<Node>, patch: Option<&Node>) -> Result<Option<Node>, Problem> {
        let Some(patch) = patch else { return old.map_or(Ok(None), |old| self.tidy(old)) };
        let keys = self.schema.and_then(Schema::keys);
        // A scalar that takes the place of a null is without quotes, as the null was.
        let old = old.filter(|old| !old.is_null() || matches!(patch, Node::Scalar(_)));
        let is_alike = |old: &Node| std::mem::discriminant(old) == std::mem::discriminant(patch);
        if patch.is_null() {
            return Ok(None);
        } else if !old.as_ref().is_none_or(is_alike) {
            return Err(Problem::field(
                self.name,
                "the patch has another type here than the object",
            ));
        } else if let Node::Scalar(new) = patch {
            let mut old = old.unwrap_or_else(|| patch.clone());
            if old != *patch {
                old.set(new.clone());
            }
            return Ok(Some(old));
        } else if matches!(patch, Node::List(_)) && keys.is_none() {
            return Ok(Some(patch.clone()));
        }
        // What is new is merged with itself, which carries out the directives inside it.
        let old = match (Directive::of(patch)?, old) {
            (Directive::Delete, _) => return Ok(None),
            (Directive::Merge, Some(old)) => old,
            _ => patch.clone(),
        };
        self.collection(old, patch).map(Some)
    }

    fn tidy(self, old: Node) -> Result<Option<Node>, Problem> {
        match old {
            Node::Scalar(_) if old.is_null() && old.spelling().is_empty() => Ok(None),
            old => self.collection(old, &Node::default()).map(Some),
        }
    }

    fn collection(self, old: Node, patch: &Node) -> Result<Node, Problem> {
        let schema = self.schema.or_else(|| Schema::of(&old, self.openapi));
        Ok(match (old, schema.and_then(Schema::keys)) {
            (Node::Map(fields), _) => Node::Map(map(fields, patch, Self { schema, ..self })?),
            (Node::List(items), Some(keys)) => {
                Node::List(self.list(items, patch.items(), &keys)?)
            }
            (other, _) => other,
        })
    }

    fn list(self, mut old: Vec<Node>, patch: &[Node], keys: &[&str]) -> Result<Vec<Node>, Problem> {
        old.retain(|item| !item.is_empty() && !is_directive(item));
        let patch: Vec<_> = patch.iter().filter(|it| !it.is_empty() && !is_directive(it)).collect();
        let is_used =
            |key: &&str| old.iter().chain(patch.iter().copied()).any(|it| !it.get(key).is_null());
        let second = keys.get(1).copied().filter(is_used);
        let first = |item: &Node| keys.first().map_or(item, |key| item.get(key)).text().to_owned();
        let identify =
            |item: &Node| (first(item), second.map_or("", |key| item.get(key).text()).to_owned());
        if matches!((&old[..], &patch[..]), ([old], [new]) if old == *new && first(new).is_empty())
        {
            return Ok(old);
        } else if patch.iter().any(|item| first(item).is_empty()) {
            // Kustomize would silently drop other items.
            return Err(Problem::field(
                self.name,
                "an item of the patch lacks the list's merge key",
            ));
        }
        let mut changes: HashMap<_, _> = patch.iter().rev().map(|it| (identify(it), *it)).collect();

        // Only the first of several items with one identity is patched, and only the last is kept.
        let (mut kept, mut seen) = (Vec::new(), HashSet::new());
        let mut deleted = HashSet::new();
        for item in old {
            let id = identify(&item);
            let is_addressed = second.is_none() || !id.1.is_empty();
            let new = match changes.remove(&id) {
                _ if !seen.insert(id.clone()) => Some(item),
                Some(change) => self.item(item, change, is_addressed)?,
                None => self.tidy(item)?,
            };
            match new {
                Some(new) if !deleted.contains(&id) => kept.push((id, new)),
                _ => drop(deleted.insert(id)),
            }
        }
        let mut added = Vec::new();
        for id in patch.iter().map(|item| identify(item)) {
            // An item that differs from an old one only in leaving out the second key, or in giving it, is lost.
            let is_near = |old: &Id| old.0 == id.0 && (old.1.is_empty() || id.1.is_empty());
            let change =
                changes.remove(&id).filter(|_| second.is_none() || !seen.iter().any(is_near));
            added.extend(self.value(None, change)?.map(|new| (id, new)));
        }
        added.append(&mut kept);
        Ok(match second {
            None => arrange(patch.iter().map(|item| identify(item)), added),
            Some(_) => keep_last(added),
        })
    }

    /// Kustomize cannot replace an item, nor delete one that lacks a key which other items have.
    fn item(
        self,
        mut old: Node,
        change: &Node,
        is_addressed: bool,
    ) -> Result<Option<Node>, Problem> {
        match Directive::of(change)? {
            Directive::Replace if old != *change => Ok(Some(old)),
            Directive::Delete if !is_addressed => {
                old.remove(DIRECTIVE);
                Ok(Some(old))
            }
            _ => self.value(Some(old), Some(change)),
        }
    }
}

/// The first and second key of a list item.
type Id = (String, String);

fn map(old: Map, patch: &Node, outer: Place<'_>) -> Result<Map, Problem> {
    let names = patch.fields().into_iter().flat_map(Map::keys);
    let added: Vec<_> =
        names.filter(|name| !old.contains_key(*name)).map(|name| (name.clone(), None)).collect();
    let fields = old.into_iter().map(|(name, old)| (name, Some(old))).chain(added);
    let mut merged = Map::new();
    for (name, old) in fields.filter(|(name, _)| name != DIRECTIVE) {
        let place =
            Place { name: &name, schema: outer.schema.and_then(|it| it.field(&name)), ..outer };
        if let Some(new) = place.value(old, patch.find(&name))? {
            merged.insert(name, new);
        }
    }
    Ok(merged)
}

/// The items that the patch names, in its order, and then the others.
fn arrange(named: impl Iterator<Item = Id>, items: Vec<(Id, Node)>) -> Vec<Node> {
    let order: Vec<_> = named.chain(items.iter().map(|(id, _)| id.clone())).collect();
    let (nameless, items): (Vec<_>, Vec<_>) =
        items.into_iter().partition(|(id, _)| id.0.is_empty());
    let mut items: HashMap<_, _> = items.into_iter().collect();
    let ordered = order.iter().filter_map(|id| items.remove(id));
    ordered.chain(nameless.into_iter().map(|(_, item)| item)).collect()
}

/// With two keys, items stay in place. One without the second key hides all before it that share the first.
fn keep_last(mut items: Vec<(Id, Node)>) -> Vec<Node> {
    let mut later = HashSet::new();
    items.reverse();
    items.retain(|(id, _)| {
        !later.contains(&(id.0.clone(), String::new())) && later.insert(id.clone())
    });
    items.into_iter().rev().map(|(_, item)| item).collect()
}
