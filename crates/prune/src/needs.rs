//! What an owner needs in order to go on running, or to clean up after itself.

use jiff::Timestamp;
use pawl_cluster::{ObjectId, items};

use super::decide::{ObjectState, User, Verdict};
use super::facts::Judged;
use super::owner::Owner;
use super::sweep::{Request, Sweep};
use super::target::Target;

impl Sweep<'_> {
    /// Keeps the sources, credentials and dependencies of owners that keep running: held ones, and the sweep's own.
    pub(crate) fn keep_for_the_staying(&self, judged: &mut [Judged], request: &Request<'_>) {
        let (own, mut staying) = (&self.scope.owner, Vec::new());
        if self.scope.cluster_id.is_none() && !self.scope.is_leaving {
            let is_itself = |it: &&mut Judged| it.id.identity() == own.id().identity();
            let itself = judged.iter_mut().find(is_itself);
            // A Kustomization that pruned itself would also delete all its objects that are still in Git.
            if let Some(itself) = itself.filter(|_| !request.wanted.is_empty()) {
                itself.keep_for(User::Staying, "still has objects in Git".to_owned());
            }
            staying.push((own.clone(), false));
        }
        let held = judged.iter().filter(|it| matches!(it.verdict(), Verdict::Hold(_)));
        staying.extend(held.filter_map(Judged::as_owner).map(|owner| (owner, true)));
        while let Some((owner, is_held)) = staying.pop() {
            for other in judged.iter_mut().filter(|it| it.is_due()) {
                if is_held && owner.depends_on(&other.id) {
                    other.keep_for(User::Staying, format!("is a dependency of {owner}"));
                } else if owner.reads_from(&other.id)
                    || self.connects_with(&owner, &other.id)
                    || may_lend_identity(&owner, &other.id)
                {
                    other.keep_for(User::Staying, format!("is needed by {owner}"));
                } else {
                    continue;
                }
                staying.extend(other.as_owner().map(|owner| (owner, true)));
            }
        }
    }

    /// Keeps the credentials of owners that are being deleted until their cleanup ends. Returns those owners.
    pub(crate) fn keep_for_the_leaving(&self, judged: &mut [Judged]) -> Vec<ObjectId> {
        let is_in_time = |owner: &Owner| {
            let since = owner.meta().deletion_timestamp.as_ref();
            let deadline =
                since.and_then(|at| at.0.checked_add(self.scope.owner.timeout().get()).ok());
            deadline.is_none_or(|deadline| Timestamp::now() < deadline)
        };
        let leaving = judged.iter().filter(|it| it.verdict() == Verdict::Delete);
        let leaving = leaving.filter_map(Judged::as_owner);
        let leaving: Vec<_> =
            leaving.filter(|it| it.deletes_its_objects() && is_in_time(it)).collect();
        // Role bindings are deleted at once, and a ServiceAccount without its binding is not worth keeping for cleanup.
        let bindings = judged.iter().filter(|it| it.facts.is_role_binding && it.is_due());
        let unbound: Vec<_> =
            bindings.flat_map(|it| items(&it.live["subjects"])).cloned().collect();
        let mut awaited = Vec::new();
        for other in judged.iter_mut().filter(|it| it.is_due()) {
            let id = &other.id;
            let is_unbound =
                unbound.iter().any(|it| it["kind"] == id.kind && it["name"] == id.name);
            let is_user = |it: &&Owner| {
                (!is_unbound && self.connects_with(it, id))
                    || may_lend_identity(it, id)
                    || other.as_owner().is_some_and(|old| would_inherit(it, &old))
            };
            let user = leaving.iter().find(is_user);
            if let Some(owner) = user {
                other.keep_for(
                    User::Leaving,
                    format!("is needed by {owner}, which is being deleted"),
                );
                other.watched.push(self.watch_owner(owner));
                awaited.push(owner.id());
            }
        }
        awaited
    }

    fn connects_with(&self, owner: &Owner, id: &ObjectId) -> bool {
        self.access.needed(&owner.credentials()).is_some_and(|it| it.identity() == id.identity())
    }
}

/// With `kubeConfig.configMapRef`, the ConfigMap can name any ServiceAccount of the owner's namespace.
fn may_lend_identity(owner: &Owner, id: &ObjectId) -> bool {
    let credentials = owner.credentials();
    credentials.kube_config.is_some_and(|it| it.config_map_ref.is_some())
        && id.kind == "ServiceAccount"
        && id.key().namespace == credentials.owner.namespace
}

/// Whether deleting `old` now would leave its release to `next_owner`, which never installed it
/// and so would not uninstall it.
fn would_inherit(next_owner: &Owner, old: &Owner) -> bool {
    let (Owner::Release(next_owner), Owner::Release(old)) = (next_owner, old) else { return false };
    Target::recorded(next_owner).is_none()
        && Target::recorded(old).is_some_and(|it| it.is_wanted_by(next_owner))
}

impl Judged {
    fn as_owner(&self) -> Option<Owner> {
        Owner::parse(&self.id, &self.live)
    }

    fn is_due(&self) -> bool {
        self.verdict() == Verdict::Delete && self.facts.object_state != ObjectState::Terminating
    }

    /// Marks the object as in use. Clears `owner_is_leaving`, so that even an owner that is being deleted waits instead
    /// of abandoning the object: the use ends with another of that owner's deletions.
    fn keep_for(&mut self, user: User, usage: String) {
        (self.facts.user, self.facts.owner_is_leaving, self.usage) = (Some(user), false, usage);
    }
}
