//! Rewrites the values that a `$imagepolicy` comment marks, and no other byte. Pure.

use std::collections::{BTreeMap, BTreeSet};

use pawl_api::image::ImageRef;
use pawl_yaml::{Commented, Content, Node, Reader};
use serde_json::Value;

use crate::policy::ranking::Ranking;

const MARKER: &str = "$imagepolicy";

/// The policies of one namespace, by name.
pub(super) struct Policies {
    pub(super) namespace: String,
    pub(super) images: BTreeMap<String, ImageRef>,
    /// Those that the selector leaves out, or that have chosen nothing yet.
    pub(super) others: BTreeSet<String>,
    /// The order of each policy that has a minimum age. It may be waiting for the very tag that a file has.
    pub(super) waiting: BTreeMap<String, Ranking>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ObjectName {
    pub(super) api_version: String,
    pub(super) kind: String,
    pub(super) name: String,
    pub(super) namespace: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Change {
    pub(super) old: String,
    pub(super) new: String,
    /// What the marker says, such as `apps:shop:tag`.
    pub(super) setter: String,
}

/// What was done to one file.
#[derive(Clone, Debug, Default)]
pub(super) struct Edit {
    pub(super) path: String,
    /// Empty if there are no changes.
    pub(super) content: Vec<u8>,
    pub(super) changes: Vec<(ObjectName, Change)>,
    /// Why a marker, or the whole file, was left as it is.
    pub(super) problem: Option<String>,
}

pub(super) fn is_manifest(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path).to_ascii_lowercase();
    name.ends_with(".yaml") || name.ends_with(".yml") || name == "kustomization"
}

/// Also in UTF-16, and in a file that cannot be decoded.
pub(super) fn has_marker(content: &[u8]) -> bool {
    pawl_yaml::decode_text(content)
        .unwrap_or_else(|_| String::from_utf8_lossy(content))
        .contains(MARKER)
}

pub(super) fn edit(path: &str, content: &[u8], policies: &Policies) -> Edit {
    let mut edit = Edit { path: path.to_owned(), ..Edit::default() };
    if let Err(error) = edit.apply(content, policies) {
        edit.problem = Some(format!("it is not YAML: {error}"));
    }
    edit
}

impl Edit {
    fn apply(&mut self, content: &[u8], policies: &Policies) -> Result<(), pawl_yaml::Error> {
        let (text, objects) = (pawl_yaml::decode_text(content)?, objects(content)?);
        let (mut edited, mut copied) = (String::new(), 0);
        let scalars = pawl_yaml::commented_scalars(&text)?.into_iter();
        let marked = Vec::from_iter(scalars.filter_map(|it| Some((setter(it.comment)?, it))));
        // A tag and its digest may be marked apart, and must stay together.
        let ahead = BTreeSet::from_iter(
            marked.iter().filter_map(|(setter, it)| policies.outrun_by(setter, &it.value)),
        );
        for (setter, Commented { span, value: old, .. }) in marked {
            if let Some(name) = policies.name_in(&setter).filter(|it| ahead.contains(it)) {
                self.problem.get_or_insert(format!(
                    "it has a later tag than the ImagePolicy {name}, which has a minimum age"
                ));
                continue;
            }
            let new = match policies.value(&setter) {
                Ok(Some(new)) if new != old => new,
                Ok(_) => continue,
                Err(problem) => {
                    self.problem.get_or_insert(problem);
                    continue;
                }
            };
            let object =
                objects.range(..=span.end).next_back().map(|it| it.1.clone()).unwrap_or_default();
            // Any edit would break the file's MAC, and nothing in it could be decrypted any more.
            if object.is_encrypted {
                self.problem.get_or_insert("it is encrypted with SOPS".to_owned());
                continue;
            }
            let quote = match text.get(span.start..=span.start) {
                Some(quote @ ("\"" | "'")) => quote,
                _ if is_plain(&new) => "",
                _ => "\"",
            };
            edited.extend([&text[copied..span.start], quote, &new, quote]);
            copied = span.end;
            self.changes.push((object.name, Change { old, new, setter }));
        }
        if !self.changes.is_empty() {
            self.content = encode_like(content, &(edited + &text[copied..]));
        }
        Ok(())
    }
}

impl Policies {
    fn name_in<'a>(&self, setter: &'a str) -> Option<&'a str> {
        setter.strip_prefix(&self.namespace)?.strip_prefix(':')?.split(':').next()
    }

    /// The policy's name, if it has a minimum age and the value has a later tag than it has chosen.
    fn outrun_by(&self, setter: &str, value: &str) -> Option<&str> {
        let (name, ranking) = self.waiting.get_key_value(self.name_in(setter)?)?;
        let tag = value.split('@').next()?.rsplit(':').next()?;
        let has_tag = matches!(setter.split(':').nth(2), None | Some("tag"));
        (has_tag && ranking.is_ahead(tag, &self.images.get(name)?.tag)).then_some(name)
    }

    /// `None` for a marker that is meant for another automation, or that has nothing to write yet.
    fn value(&self, setter: &str) -> Result<Option<String>, String> {
        let parts = Vec::from_iter(setter.split(':'));
        let unknown = || {
            format!(
                "the marker {setter:.200} is not NAMESPACE:POLICY, with :name, :tag or :digest at most"
            )
        };
        let [namespace, name, ref part @ ..] = parts[..] else { return Err(unknown()) };
        if namespace != self.namespace || self.others.contains(name) {
            return Ok(None);
        }
        let image = self
            .images
            .get(name)
            .ok_or_else(|| format!("the ImagePolicy {name:.253} does not exist"))?;
        let value = match part {
            [] => image.to_string(),
            ["name"] => image.name.clone(),
            ["tag"] => image.tag.clone(),
            ["digest"] => image
                .digest
                .clone()
                .ok_or_else(|| format!("the ImagePolicy {name} reflects no digest"))?,
            _ => return Err(unknown()),
        };
        // The value goes between quotes as it is.
        let is_safe = |c: char| c.is_ascii_alphanumeric() || "._-/:@[]".contains(c);
        match !value.is_empty() && value.chars().all(is_safe) {
            true => Ok(Some(value)),
            false => Err(format!("the status of the ImagePolicy {name} names no valid image")),
        }
    }
}

fn setter(comment: &str) -> Option<String> {
    let mut fields: BTreeMap<String, String> =
        serde_json::from_str(comment.trim_start_matches('#')).ok()?;
    fields.remove(MARKER)
}

/// Whether it is still this string without quotes, which `1.10` and `true` are not.
fn is_plain(value: &str) -> bool {
    !value.contains(['[', ']']) && pawl_yaml::to_string(&Value::from(value)).trim_end() == value
}

#[derive(Clone, Default)]
struct Document {
    name: ObjectName,
    is_encrypted: bool,
}

/// By where they start.
fn objects(content: &[u8]) -> Result<BTreeMap<usize, Document>, pawl_yaml::Error> {
    fn field<'a>(node: Node<'a>, name: &str) -> Option<Node<'a>> {
        let Content::Mapping(fields) = node.content() else { return None };
        fields.entries().find(|(key, _)| key.key_text_v3() == name).map(|(_, value)| value)
    }
    let (mut reader, mut objects) = (Reader::new(content)?, BTreeMap::new());
    while let Some(root) = reader.next_document()? {
        let find = |path: &[&str]| path.iter().try_fold(root, |node, name| field(node, name));
        let text = |path: &[&str]| match find(path).map(Node::content) {
            Some(Content::Scalar(scalar)) => scalar.to_text().into_owned(),
            _ => String::new(),
        };
        let name = ObjectName {
            api_version: text(&["apiVersion"]),
            kind: text(&["kind"]),
            name: text(&["metadata", "name"]),
            namespace: text(&["metadata", "namespace"]),
        };
        let is_encrypted =
            find(&["sops", "mac"]).is_some() && text(&["sops", "mac_only_encrypted"]) != "true";
        objects.extend(root.offset().map(|start| (start, Document { name, is_encrypted })));
    }
    Ok(objects)
}

/// In the encoding of `original`, with its byte order mark.
fn encode_like(original: &[u8], text: &str) -> Vec<u8> {
    let utf16 = |bytes: fn(u16) -> [u8; 2]| {
        [0xFEFF].into_iter().chain(text.encode_utf16()).flat_map(bytes).collect()
    };
    match original {
        [0xFF, 0xFE, ..] => utf16(u16::to_le_bytes),
        [0xFE, 0xFF, ..] => utf16(u16::to_be_bytes),
        [0xEF, 0xBB, 0xBF, ..] => [&original[..3], text.as_bytes()].concat(),
        _ => text.into(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const TAG: &str = r#"# {"$imagepolicy": "apps:shop:tag"}"#;

    fn run(content: &[u8], tag: &str) -> Edit {
        let images = [("shop".to_owned(), ImageRef::new("a.test/shop", tag, None))].into();
        edit(
            "a.yaml",
            content,
            &Policies {
                namespace: "apps".into(),
                images,
                others: ["new".into()].into(),
                waiting: [].into(),
            },
        )
    }

    #[test]
    fn only_the_marked_value_changes() {
        for (before, tag, after) in [
            ("a:   v1   M\r\nb: v1\r\n", "v2", "a:   v2   M\r\nb: v1\r\n"),
            ("\u{FEFF}é: 'v''1' M", "v2", "\u{FEFF}é: 'v2' M"),
            ("a: \"\" M\n", "v2", "a: \"v2\" M\n"),
            ("a: é M\n", "v2", "a: v2 M\n"),
            ("a: &x !!str v1 M\nb: *x\n", "v2", "a: &x !!str v2 M\nb: *x\n"),
            ("a: [\n  v1, M\n  v1]\n", "v2", "a: [\n  v2, M\n  v1]\n"),
            ("---\n---\na:\n- v1\nM\n- v1\n- v1\n", "v2", "---\n---\na:\n- v1\nM\n- v2\n- v1\n"),
            ("a:\n- v1 M\n- v1\n", "v2", "a:\n- v2 M\n- v1\n"),
            ("a: 1.9 M\n", "1.10", "a: \"1.10\" M\n"),
            ("a: x M\n", "1234e56", "a: \"1234e56\" M\n"),
            ("a: x M\n", "on", "a: \"on\" M\n"),
        ] {
            let edit = run(before.replace('M', TAG).as_bytes(), tag);
            assert_eq!(
                (String::from_utf8(edit.content).unwrap(), edit.problem),
                (after.replace('M', TAG), None)
            );
        }
    }

    #[test]
    fn what_only_looks_marked_stays_and_what_cannot_be_written_is_explained() {
        for (text, problem) in [
            ("a: |\n  b: v1 M\n", ""),
            ("a: 'b: v1 M'\n", ""),
            ("# a: v1 M\n", ""),
            ("M\na: v1\n", ""),
            ("M\n'a': v1\n", ""),
            ("a: {b: v1} M\n", ""),
            ("a: v2 M\n", ""),
            (r#"a: v1 # {"$imagepolicy": "other:shop"}"#, ""),
            (r#"a: v1 # {"$imagepolicy": "apps:new"}"#, ""),
            (r#"a: v1 # {"$imagepolicy": "apps:shp"}"#, "shp does not exist"),
            (r#"a: v1 # {"$imagepolicy": "apps:shop:digest"}"#, "reflects no digest"),
            (r#"a: v1 # {"$imagepolicy": "apps:shop:version"}"#, "is not NAMESPACE:POLICY"),
            ("a: v1 M\nsops: {mac: x}\n", "encrypted"),
            ("a: v1 M\n{{ end }}: [\n", "not YAML"),
        ] {
            let edit = run(text.replace('M', TAG).as_bytes(), "v2");
            let found = edit.problem.unwrap_or_default();
            assert!(
                edit.changes.is_empty()
                    && found.contains(problem)
                    && found.is_empty() == problem.is_empty(),
                "{text}: {found}"
            );
        }
        assert!(run(format!("a: v1 {TAG}").as_bytes(), "x\"\nb: y").changes.is_empty());
    }

    #[test]
    fn utf_16_stays_utf_16() {
        let encode = |tag| {
            Vec::from_iter(
                format!("\u{FEFF}a: {tag} {TAG}").encode_utf16().flat_map(u16::to_le_bytes),
            )
        };
        assert!(has_marker(&encode("v1")));
        assert_eq!(run(&encode("v1"), "v2").content, encode("v2"));
    }

    proptest! {
        #[test]
        fn any_tag_reads_back_as_that_string_and_a_second_run_changes_nothing(
            tag in "[0-9a-fxony_][0-9a-fxon_.-]{0,6}|true|null|2027-01-04",
            form in prop::sample::select(&["a: old M\nb: 1", "{a: old, M\n b: 1}", "b: 1\r\na:\r\n  'old'\tM"][..]),
        ) {
            let edit = run(form.replace('M', TAG).as_bytes(), &tag);
            prop_assert_eq!(pawl_yaml::to_json(&edit.content).unwrap(), serde_json::json!({ "a": tag, "b": 1 }));
            prop_assert!(run(&edit.content, &tag).changes.is_empty());
        }

        #[test]
        fn no_text_is_made_unreadable(text in r#"([ab:,'"&*!|>?\[\]{}é -]|: |\n|\n  |- | M\n){0,12}"#) {
            let edit = run(text.replace('M', TAG).as_bytes(), "v2");
            prop_assert!(objects(&edit.content).is_ok(), "{}", String::from_utf8_lossy(&edit.content));
        }
    }
}
