//! Which values of a document are encrypted, and decrypting them.

use regex::Regex;
use serde_json::Value;

use crate::cipher::{self, Cipher};
use crate::metadata::Metadata;
use crate::tree::Tree;
use crate::{Error, Keys};

/// The documents of one file, without their `sops` fields.
pub(crate) fn decrypt(mut documents: Vec<Tree>, keys: &Keys) -> Result<Vec<Tree>, Error> {
    let metadata: Vec<_> = documents.iter_mut().filter_map(|it| it.remove("sops")).collect();
    let metadata = metadata.first().ok_or(Error::Shape("it has no sops field"))?;
    let walker =
        Walker { cipher: keys.unlock(Metadata::of(metadata)?)?, rule: Rule::of(metadata)? };
    documents.iter_mut().try_for_each(|document| walker.walk(document, &mut Vec::new()))?;
    Ok(documents)
}

enum Rule {
    Only(Regex),
    AllBut(Regex),
    /// Comments chose the values, and a manifest has lost them. The values show it themselves.
    AsMarked,
}

impl Rule {
    fn of(metadata: &Tree) -> Result<Self, Error> {
        let given = |name: &str| Some(metadata.get(name).text()).filter(|text| !text.is_empty());
        let compile = |pattern: String| {
            Regex::new(&pattern)
                .map_err(|_| Error::Shape("the sops field has an invalid regular expression"))
        };
        let pattern = |side: &str| {
            let suffix = given(&format!("{side}_suffix")).map(|it| regex::escape(it) + "$");
            given(&format!("{side}_regex")).map(str::to_owned).or(suffix)
        };
        if given("encrypted_comment_regex").or(given("unencrypted_comment_regex")).is_some() {
            Ok(Self::AsMarked)
        } else if let Some(pattern) = pattern("encrypted") {
            compile(pattern).map(Self::Only)
        } else {
            compile(pattern("unencrypted").unwrap_or_else(|| "_unencrypted$".into()))
                .map(Self::AllBut)
        }
    }

    fn covers(&self, path: &[&str], value: &Tree) -> bool {
        match self {
            Self::Only(pattern) => path.iter().any(|key| pattern.is_match(key)),
            Self::AllBut(pattern) => !path.iter().any(|key| pattern.is_match(key)),
            Self::AsMarked => value.text().starts_with(cipher::PREFIX),
        }
    }
}

struct Walker {
    cipher: Cipher,
    rule: Rule,
}

impl Walker {
    fn walk<'a>(&self, tree: &'a mut Tree, path: &mut Vec<&'a str>) -> Result<(), Error> {
        match tree {
            Tree::List(items) => items.iter_mut().try_for_each(|item| self.walk(item, path))?,
            Tree::Map(entries) => {
                for (key, value) in entries {
                    let depth = path.len();
                    // A comment belongs to the map, and has no key of its own.
                    path.extend((!value.is_comment()).then_some(key.as_str()));
                    self.walk(value, path)?;
                    path.truncate(depth);
                }
            }
            Tree::Comment(text) => {
                if let Ok(Tree::Comment(plain)) = self.cipher.open(text, path) {
                    *text = plain;
                }
            }
            // SOPS leaves these as they are.
            Tree::Scalar(Value::Null) => {}
            Tree::Scalar(Value::String(text)) if text.is_empty() => {}
            value if self.rule.covers(path, value) => {
                let plain = self.cipher.open(value.text(), path);
                *value = plain.map_err(|problem| Error::Value { path: path.join("."), problem })?;
            }
            _ => {}
        }
        Ok(())
    }
}
