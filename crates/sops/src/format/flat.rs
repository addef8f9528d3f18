//! The `sops` field in a format without nesting, where it has keys such as `age__list_0__map_enc`.

use std::collections::BTreeMap;

use crate::tree::Tree;

/// That of `key_groups.0.kms.0.context.NAME`.
const DEPTH: usize = 6;

#[derive(Default)]
pub(super) struct Flattened {
    text: String,
    children: BTreeMap<String, Flattened>,
}

impl Flattened {
    pub(super) fn insert(&mut self, key: &str, value: &str) {
        let steps = key.splitn(DEPTH, "__");
        let leaf = steps.fold(self, |node, step| node.children.entry(step.to_owned()).or_default());
        leaf.text = value.replace(r"\n", "\n");
    }

    /// A list's order is not kept, since none in the `sops` field has a meaning.
    pub(super) fn into_tree(self) -> Tree {
        match self.children.keys().next() {
            None => Tree::Scalar(self.text.into()),
            Some(_) if self.children.keys().all(|key| key.starts_with("list_")) => {
                Tree::List(self.children.into_values().map(Self::into_tree).collect())
            }
            Some(_) => {
                let name = |key: &str| key.strip_prefix("map_").unwrap_or(key).to_owned();
                Tree::Map(
                    self.children
                        .into_iter()
                        .map(|(key, it)| (name(&key), it.into_tree()))
                        .collect(),
                )
            }
        }
    }
}
