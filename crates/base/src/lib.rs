//! What every layer uses: the error that says whether to retry, backoff, redaction, and bounds on memory.
//!
//! It has no Kubernetes client.

mod cache;
mod data;
pub mod digest;
mod error;
mod keyed_semaphore;
pub mod memory;
mod per_key;
pub mod redact;
pub mod retry;
mod serve;
mod window;

use tokio::runtime::{Handle, RuntimeFlavor};

pub use cache::Cache;
pub use data::{Data, NotBase64};
pub use error::{ErrorKind, ReconcileError};
pub use keyed_semaphore::{KeyedSemaphore, Permit};
pub use per_key::PerKey;
pub use serve::{plain, serve};
pub use window::{InvalidWindow, Window};

/// Runs CPU or disk work off the async threads.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // Only a runtime that is shutting down cancels it, and that drops this task next.
        Err(Err(_)) => std::future::pending().await,
    }
}

/// Runs bounded CPU work that cannot be awaited. The other tasks of this thread move to another.
pub fn without_stalling_others<T>(work: impl FnOnce() -> T) -> T {
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(work),
        _ => work(),
    }
}

/// An error with its causes, leaving out those that the text already holds.
pub fn with_causes(error: &dyn std::error::Error) -> String {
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
pub fn recast<T: serde::de::DeserializeOwned>(
    part: &impl serde::Serialize,
) -> serde_json::Result<T> {
    serde_json::to_value(part).and_then(serde_json::from_value)
}

pub fn truncate(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}
