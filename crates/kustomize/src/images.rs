//! Replacing the name, tag or digest of container images.

use regex::Regex;
use serde_json::Value;

use crate::Error;
use crate::selector::whole;

/// As a kustomization writes an entry of `images`.
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Image {
    name: String,
    new_name: String,
    new_tag: String,
    digest: String,
}

impl Image {
    /// Changes every list of containers, at any depth and in any kind but a CRD.
    pub fn apply(&self, objects: &mut [Value]) -> Result<(), Error> {
        let pattern = whole(&self.name, r"(:[a-zA-Z0-9_.{}-]*)?(@sha256:[a-zA-Z0-9_.{}-]*)?")?;
        let others =
            objects.iter_mut().filter(|object| object["kind"] != "CustomResourceDefinition");
        others.for_each(|object| self.visit(object, &pattern));
        Ok(())
    }

    fn visit(&self, value: &mut Value, pattern: &Regex) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.visit(item, pattern)),
            Value::Object(fields) => {
                for (name, field) in fields {
                    self.visit(field, pattern);
                    let containers = field
                        .as_array_mut()
                        .filter(|_| name == "containers" || name == "initContainers");
                    for container in containers.into_iter().flatten() {
                        if let Some(Value::String(image)) = container.get_mut("image")
                            && pattern.is_match(image)
                        {
                            *image = self.replace(image);
                        }
                    }
                }
            }
            _ => {}
        }
    }

    fn replace(&self, image: &str) -> String {
        let (rest, digest) = image.split_once('@').unwrap_or((image, ""));
        // A colon before a slash is a registry's port.
        let (name, tag) =
            rest.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((rest, ""));
        let name = if self.new_name.is_empty() { name } else { &self.new_name };
        let (tag, digest) = match (self.new_tag.as_str(), self.digest.as_str()) {
            ("", "") => (tag, digest),
            new => new,
        };
        let part = |separator: &str, part: &str| {
            if part.is_empty() { String::new() } else { format!("{separator}{part}") }
        };
        format!("{name}{}{}", part(":", tag), part("@", digest))
    }
}
