//! Safe deletion. Every object that a release or a Kustomization deletes goes through this crate.
//!
//! A [`Sweep`] gathers the facts about each object, [`decide`] judges them, and the sweep acts on the verdict.

mod conflict;
mod contents;
pub mod decide;
mod facts;
mod forecast;
pub mod hold;
mod itself;
mod listings;
pub mod marks;
mod needs;
mod order;
mod owner;
mod owners;
mod recreate;
mod stored_data;
mod sweep;
pub mod target;

pub use conflict::{Replacement, is_conflict};
pub use decide::Cause;
pub use forecast::Fate;
pub use listings::is_terminating;
pub use order::DeletionOrder;
pub use owner::Owner;
pub use owners::{Declaration, Declared, ObjectSet, Owners, RELEASE_CONFLICT, Repositories};
pub use recreate::{Clearance, Recreation};
pub use sweep::{FailedAttempt, Outcome, Request, Sweep};
