//! The controller of Alerts, Providers and Receivers.
//!
//! Failures, holds and commit statuses are derived from the objects' conditions, and each Alert remembers what it has
//! announced. So retries add no message, and a restart loses none. All else comes from events.

mod commit;
mod courier;
mod dispatch;
mod ledger;
mod metrics;
mod notice;
mod notifier;
mod outbox;
mod problem;
mod provider;
mod receiver;
mod releases;
mod rule;
mod subject;
mod template;

pub use notifier::{Notifier, Settings};
pub use receiver::{ReceiverController, router};
pub use releases::Deployers;
