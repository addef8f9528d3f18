//! Objects that are deleted together go in the reverse of `dependsOn`.

use std::time::Duration;

use jiff::Timestamp;

use crate::runtime::Key;
use crate::runtime::dependencies::Dependent;
use crate::runtime::queue::Interests;
use crate::runtime::store::Store;

/// They are still deleted one by one, so those that depend on one get this long to follow.
const DELETED_TOGETHER: Duration = Duration::from_secs(3);

/// What an object that is being deleted waits for.
pub(crate) enum DeletionOrder {
    /// The task is woken when this one has gone.
    After(Key),
    NotBefore(Timestamp),
    Now,
}

impl DeletionOrder {
    pub(crate) fn of<K: Dependent>(
        store: &Store<K>,
        object: &K,
        interests: &mut Interests,
    ) -> Self {
        let dependents = store.dependents(object, interests);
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
