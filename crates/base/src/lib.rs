//! What every layer uses: the error that says whether to retry, backoff, redaction, TLS, and bounds on memory.
//!
//! It has no Kubernetes client.

mod cache;
mod data;
pub mod digest;
mod error;
pub mod http;
mod keyed_semaphore;
pub mod markdown;
pub mod memory;
mod per_key;
pub mod redact;
mod renewing;
pub mod retry;
mod serve;
pub mod tls;
mod window;

use tokio::runtime::{Handle, RuntimeFlavor};

pub use cache::Cache;
pub use data::{Data, NotBase64};
pub use error::{ErrorKind, ReconcileError};
pub use keyed_semaphore::{KeyedSemaphore, Permit};
pub use per_key::PerKey;
pub use renewing::{Expiring, Renewing};
pub use serve::{listen, plain, serve};
pub use window::{InvalidWindow, Window};

/// Runs CPU or disk work off the async threads.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The work is cancelled only when the runtime shuts down, and the runtime then drops this task too.
        Err(Err(_)) => std::future::pending().await,
    }
}

/// Runs short CPU work from synchronous code, after moving this thread's other tasks to another thread.
pub fn without_stalling_others<T>(work: impl FnOnce() -> T) -> T {
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(work),
        _ => work(),
    }
}

/// Formats an error with its chain of causes, skipping each cause that the text already includes.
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

/// Converts a part of a resource to another type with the same JSON form, such as a kustomize type.
pub fn recast<T: serde::de::DeserializeOwned>(
    part: &impl serde::Serialize,
) -> serde_json::Result<T> {
    serde_json::to_value(part).and_then(serde_json::from_value)
}

pub fn truncate(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}
