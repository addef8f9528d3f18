//! What every controller is built from: a store of objects, a task for each, and the ways to report.

pub(crate) mod cache;
pub(crate) mod conditions;
pub(crate) mod dependencies;
pub(crate) mod digest;
pub(crate) mod events;
pub(crate) mod follow;
pub(crate) mod json;
pub(crate) mod memory;
pub(crate) mod obstacle;
pub(crate) mod options;
pub(crate) mod per_key;
pub(crate) mod publish;
pub(crate) mod queue;
pub(crate) mod redact;
pub(crate) mod retry;
pub(crate) mod serve;
pub(crate) mod shard;
pub(crate) mod slots;
pub(crate) mod store;
pub(crate) mod unreadable;
pub(crate) mod wake;
pub(crate) mod window;

use std::fmt;

use tokio::runtime::{Handle, RuntimeFlavor};

/// The namespace and name of an object. The namespace is empty for a cluster-scoped one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key {
    pub(crate) namespace: String,
    pub(crate) name: String,
}

impl Key {
    pub(crate) fn new(namespace: impl Into<String>, name: impl Into<String>) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    pub(crate) fn of(object: &impl kube::Resource) -> Self {
        let meta = object.meta();
        Self::new(
            meta.namespace.as_deref().unwrap_or_default(),
            meta.name.as_deref().unwrap_or_default(),
        )
    }

    /// What a reference from this object points to: its namespace defaults to ours.
    pub(crate) fn refer(&self, namespace: Option<&str>, name: &str) -> Self {
        Self::new(
            namespace.filter(|namespace| !namespace.is_empty()).unwrap_or(&self.namespace),
            name,
        )
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// Runs CPU or disk work off the async threads.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // Only a runtime that is shutting down cancels it, and that drops this task next.
        Err(Err(_)) => std::future::pending().await,
    }
}

/// Runs bounded CPU work that cannot be awaited. The other tasks of this thread move to another.
pub(crate) fn without_stalling_others<T>(work: impl FnOnce() -> T) -> T {
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(work),
        _ => work(),
    }
}

/// An error with its causes, leaving out those that the text already holds.
pub(crate) fn with_causes(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in
        std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string)
    {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

/// Reads a part of a resource as another type that is written in the same way, as a kustomization's are.
pub(crate) fn recast<T: serde::de::DeserializeOwned + Default>(part: &impl serde::Serialize) -> T {
    serde_json::to_value(part).and_then(serde_json::from_value).unwrap_or_default()
}

pub(crate) fn truncate(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// Property tests try the same few cases in every run.
#[cfg(test)]
pub(crate) fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
