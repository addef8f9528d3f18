//! Replacing the name, tag or digest of container images.

use regex::Regex;
use serde_json::Value;

use crate::budget::Budget;
use crate::config::DEFAULTS;
use crate::error::{Error, Problem};
use crate::fields::{FieldSpec, Make};
use crate::node::Node;
use crate::resource::{self, Resource};
use crate::selector::regex;

/// As a kustomization writes an entry of `images`.
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Image {
    pub(crate) name: String,
    new_name: String,
    new_tag: String,
    tag_suffix: String,
    digest: String,
}

impl Image {
    /// Changes every list of containers, at any depth and in any kind but a CRD.
    pub fn apply(&self, objects: &mut [Value]) -> Result<(), Error> {
        resource::on_values(objects, |all| {
            self.transform(&DEFAULTS.images, all, &Budget::default())
        })
    }

    pub(crate) fn transform(
        &self,
        specs: &[FieldSpec],
        resources: &mut [Resource],
        budget: &Budget,
    ) -> Result<(), Problem> {
        let pattern = regex("^", &self.name, "(:[a-zA-Z0-9_.{}-]*)?(@sha256:[a-zA-Z0-9_.{}-]*)?$")?;
        let mut update = |image: &mut Node| self.update(image, &pattern, budget);
        for resource in
            resources.iter_mut().filter(|it| it.id().gvk.kind != "CustomResourceDefinition")
        {
            // An image that both passes find is changed twice, which shows with `tagSuffix`.
            resource.edit(|body| each_container_image(body, &mut update))?;
            specs.iter().try_for_each(|spec| spec.apply(resource, Make::Nothing, &mut update))?;
        }
        Ok(())
    }

    /// Lays the entry of a Flux Kustomization over this one. A tag and a digest go together.
    pub(crate) fn override_with(&mut self, other: &Self) {
        if !other.new_name.is_empty() {
            self.new_name.clone_from(&other.new_name);
        }
        if !other.new_tag.is_empty() || !other.digest.is_empty() {
            self.new_tag.clone_from(&other.new_tag);
            self.digest.clone_from(&other.digest);
        }
    }

    fn update(&self, image: &mut Node, pattern: &Regex, budget: &Budget) -> Result<(), Problem> {
        if !matches!(image, Node::Scalar(_)) {
            return Err(Problem::field("image", "expected a string"));
        }
        if pattern.is_match(image.spelling()) {
            image.set_text(&self.replace(image.spelling()));
            budget.place(image, 0)?;
        }
        Ok(())
    }

    fn replace(&self, image: &str) -> String {
        let (rest, digest) = image.split_once('@').unwrap_or((image, ""));
        // A colon before a slash is a registry's port.
        let (name, tag) =
            rest.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((rest, ""));
        let name = if self.new_name.is_empty() { name } else { &self.new_name };
        let suffixed = format!("{tag}{}", self.tag_suffix);
        let (tag, digest) = match (self.new_tag.as_str(), self.digest.as_str()) {
            ("", "") if self.tag_suffix.is_empty() => (tag, digest),
            ("", "") => (suffixed.as_str(), ""),
            new => new,
        };
        let part = |separator: &str, part: &str| {
            if part.is_empty() { String::new() } else { format!("{separator}{part}") }
        };
        format!("{name}{}{}", part(":", tag), part("@", digest))
    }
}

fn each_container_image(
    node: &mut Node,
    update: &mut dyn FnMut(&mut Node) -> Result<(), Problem>,
) -> Result<(), Problem> {
    match node {
        Node::Scalar(_) => Ok(()),
        Node::List(items) => items.iter_mut().try_for_each(|it| each_container_image(it, update)),
        Node::Map(fields) => fields.iter_mut().try_for_each(|(name, field)| {
            each_container_image(field, update)?;
            match (name.as_str(), field) {
                ("containers" | "initContainers", Node::List(containers)) => containers
                    .iter_mut()
                    .filter_map(|it| it.get_mut("image"))
                    .try_for_each(&mut *update),
                _ => Ok(()),
            }
        }),
    }
}
