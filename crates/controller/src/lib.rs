//! The framework that every controller is built on.
//!
//! A controller implements [`Reconciler`], and [`run`] does the rest: it keeps a task for each object, adds and
//! removes the finalizer, honours `spec.suspend`, writes the status and the events of the [`Report`], counts
//! metrics, and schedules the next pass.

pub mod change_control;
mod conditions;
mod dependencies;
pub mod depends_on;
mod events;
mod lifecycle;
mod listener;
mod metrics;
mod options;
mod queue;
mod report;
mod requeue;
mod shard;
mod slots;
mod store;
mod subscriptions;
mod supervision;
mod unreadable;

pub use conditions::{ConditionType, Conditions, blocking_hold, with_hold};
pub use dependencies::{DEPENDENCY_NOT_READY, Dependent};
pub use events::{Event, Recorder, Severity};
pub use lifecycle::{Cleanup, Context, Reconciler};
pub use listener::{Background, EVENT_METADATA, Involved, Listener, Observation};
pub use metrics::{Gauge, Metrics};
pub use options::{Gates, Options};
pub use queue::run;
pub use report::{Annotations, Repeat, Report};
pub use requeue::Requeue;
pub use shard::Shard;
pub use slots::{Slot, Slots};
pub use store::{Store, Stored, Triggers};
pub use subscriptions::Subscriptions;
pub use supervision::{Supervision, Supervisor};
pub use unreadable::{Parsed, ReadError, Unreadable};
