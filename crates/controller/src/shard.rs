//! The objects that one process reconciles, chosen by their labels. It still reads all the others.

use std::str::FromStr;
use std::sync::Arc;

use kube::{Resource, ResourceExt};
use pawl_base::{digest, recast};
use pawl_kustomize::{Matcher, Selector};
use serde_json::json;

#[derive(Clone)]
pub struct Shard {
    matcher: Arc<Matcher>,
    /// A short hash of the selector, for names that must differ between shards.
    pub id: String,
}

impl FromStr for Shard {
    type Err = pawl_kustomize::Error;

    fn from_str(selector: &str) -> Result<Self, Self::Err> {
        let matcher =
            Arc::new(recast::<Selector>(&json!({ "labelSelector": selector }))?.compile()?);
        Ok(Self { matcher, id: digest::hex_of(&digest::of(selector.as_bytes()))[..8].to_owned() })
    }
}

impl Shard {
    pub fn contains(&self, object: &impl Resource) -> bool {
        self.matcher.matches(&json!({ "metadata": { "labels": object.labels() } }))
    }
}
