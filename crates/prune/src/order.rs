//! Objects that are deleted together go in the reverse of `dependsOn`.

use std::time::Duration;

use jiff::Timestamp;
use pawl_api::Key;
use pawl_controller::{Dependent, Store, Subscriptions};

/// Objects that are deleted together get separate requests, so wait this long for the dependents' deletions.
const DELETED_TOGETHER: Duration = Duration::from_secs(3);

/// What an object that is being deleted waits for.
pub enum DeletionOrder {
    /// Wait for this dependent to be deleted. The task is woken when it is gone.
    After(Key),
    NotBefore(Timestamp),
    Now,
}

impl DeletionOrder {
    pub fn of<K: Dependent>(
        store: &Store<K>,
        object: &K,
        subscriptions: &mut Subscriptions,
    ) -> Self {
        let dependents = store.dependents(object, subscriptions);
        if let Some(leaving) = dependents.iter().find(|it| it.meta().deletion_timestamp.is_some()) {
            return Self::After(Key::of(&**leaving));
        }
        let deleted_at = object.meta().deletion_timestamp.as_ref();
        let until = deleted_at.and_then(|at| at.0.checked_add(DELETED_TOGETHER).ok());
        until
            .filter(|until| !dependents.is_empty() && Timestamp::now() < *until)
            .map_or(Self::Now, Self::NotBefore)
    }
}
