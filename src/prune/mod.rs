//! The one way in which a release or a Kustomization deletes an object.
//!
//! A [`Sweep`] gathers the facts about each object, [`decide`] judges them, and the sweep acts on the verdict.

mod conflict;
mod contents;
pub(crate) mod decide;
mod facts;
pub(crate) mod hold;
mod itself;
mod listings;
pub(crate) mod marks;
mod needs;
mod order;
mod owner;
mod owners;
mod recreate;
mod stored_data;
mod sweep;
pub(crate) mod target;

pub(crate) use conflict::{Replacement, is_conflict};
pub(crate) use decide::Cause;
pub(crate) use listings::is_terminating;
pub(crate) use order::DeletionOrder;
pub(crate) use owner::Owner;
pub(crate) use owners::{Declaration, Declared, ObjectSet, Owners, RELEASE_CONFLICT, Repositories};
pub(crate) use recreate::{Clearance, Remake};
pub(crate) use sweep::{Outcome, Request, Sweep, Undone};
