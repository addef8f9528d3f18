//! Deletes an object whose name is wanted for a new one: to change an immutable field, or to run a hook again.

use kube::core::Status;
use pawl_api::helm::Propagation;
use pawl_cluster::{Error, Goal, Object, ObjectId, Progress, WaitError};
use pawl_controller::Slot;
use serde_json::Value;

use super::decide::{Cause, Verdict};
use super::facts::Judged;
use super::hold::Pending;
use super::marks;
use super::sweep::{Request, Sweep, find};

pub enum Clearance {
    Granted,
    Held(Pending),
}

/// How an object is made again. It matters only for a StatefulSet.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Recreation {
    /// Orphans the pods and claims, for the new StatefulSet to adopt.
    InPlace,
    /// Deletes the pods too, as an uninstall does, so that the selector can change.
    Afresh,
}

fn is_stateful(id: &ObjectId) -> bool {
    id.group_kind() == ("apps", "StatefulSet")
}

fn recreation(id: &ObjectId, how: Recreation) -> Request<'static> {
    let leaves_pods = is_stateful(id) && how == Recreation::InPlace;
    let propagation = if leaves_pods { Propagation::Orphan } else { Propagation::Background };
    Request { propagation, ..Request::new(Cause::Recreation) }
}

fn refusal(judged: &Judged) -> Error {
    let message = format!("it is not recreated, since {}", judged.why_it_stays());
    Error::Refused(Status::failure(&message, "Invalid").with_code(422).boxed())
}

impl Sweep<'_> {
    /// Checks whether the object may be recreated. Fails if the new one is invalid or the old one must not be deleted.
    pub async fn may_recreate(
        &mut self,
        object: &Object,
        how: Recreation,
    ) -> Result<Clearance, Error> {
        match is_stateful(&object.id) && how == Recreation::Afresh {
            true => self.cluster.validate_as_new(object).await?,
            false => self.cluster.check_recreation(object).await?,
        }
        let Some(judged) = self.judge_by_id(&object.id, &recreation(&object.id, how)).await? else {
            return Ok(Clearance::Granted);
        };
        match judged.verdict() {
            Verdict::Delete => Ok(Clearance::Granted),
            Verdict::Hold(reason) => {
                let (holds, at_stake) = (vec![judged.hold(reason)], judged.tokens());
                Ok(Clearance::Held(Pending {
                    holds,
                    at_stake,
                    watched: judged.watched,
                    ..Pending::default()
                }))
            }
            _ => Err(refusal(&judged)),
        }
    }

    /// Returns once the name is free.
    pub async fn delete_for_recreation(
        &mut self,
        Object { id, .. }: &Object,
        how: Recreation,
        timeout: pawl_api::Duration,
        slot: &mut Slot,
    ) -> Result<(), WaitError> {
        let request = recreation(id, how);
        self.listings.forget();
        let Some(judged) = self.judge_by_id(id, &request).await? else { return Ok(()) };
        if judged.verdict() != Verdict::Delete {
            return Err(refusal(&judged).into());
        }
        self.delete(&judged, &request, false).await?;
        let (deleted, progress) = (vec![(judged.id, judged.live)], Progress::default());
        slot.idle(self.cluster.wait_for(Goal::Gone, deleted, timeout, &progress)).await
    }

    /// Returns the object if it was deleted. If it must not be deleted, it stays, and the hook is applied over it.
    pub async fn delete_hook(&mut self, id: &ObjectId) -> Result<Option<Value>, Error> {
        let Some(live) = find(&self.cluster, id).await? else { return Ok(None) };
        // A hook may share its name with an ordinary object, whose data the hook's delete policy must not destroy.
        let cause = if marks::is_managed(&live) { Cause::Recreation } else { Cause::Hook };
        let (scope, request) = (self.scope.clone(), Request::new(cause));
        let judged = Box::pin(self.judge(&scope, (id.clone(), live), &request)).await?;
        if judged.verdict() != Verdict::Delete {
            return Ok(None);
        }
        self.delete(&judged, &request, false).await.map(|_| Some(judged.live))
    }
}
