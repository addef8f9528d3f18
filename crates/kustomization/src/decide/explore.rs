//! A model check: explores every state of one PersistentVolumeClaim and two Kustomizations, and checks the invariants.
//!
//! The model stands for Git and the cluster. A pass makes one write at a time, so that any other pass, commit
//! or restart can come between two writes.

use std::collections::HashSet;

use pawl_prune::decide::{Consent, Facts, NextOwner, ObjectState, Verdict, decide};

use super::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Folder {
    Without,
    WithClaim,
    Broken,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Kustomization {
    /// `None` once the Kustomization is gone.
    lifecycle: Option<Lifecycle>,
    folder: Folder,
    is_suspended: bool,
    lists_claim: bool,
    is_approved: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Model {
    controller: [Kustomization; 2],
    /// The index of the Kustomization whose labels the claim has. `None` if the claim does not exist.
    claim: Option<usize>,
    /// The Kustomization that has been asked to add the claim to its inventory. A restart clears this.
    offer: Option<usize>,
}

impl Kustomization {
    fn is_running(&self) -> bool {
        matches!(self.lifecycle, Some(Lifecycle::Running { .. }))
    }

    fn wants_claim(&self) -> bool {
        self.is_running() && self.folder == Folder::WithClaim
    }
}

impl Model {
    fn verdict(&self, index: usize, cause: Cause) -> Verdict {
        let (own, other) = (self.controller[index], self.controller[1 - index]);
        let consent = if own.is_approved { Consent::Given } else { Consent::Missing };
        decide(&Facts {
            cause,
            owner_is_leaving: !own.is_running(),
            object_state: if self.claim == Some(index) {
                ObjectState::Ours
            } else {
                ObjectState::Foreign
            },
            is_role_binding: false,
            next_owner: other.wants_claim().then_some(if other.lists_claim {
                NextOwner::Listed
            } else {
                NextOwner::Willing
            }),
            user: None,
            broken_sibling: (other.is_running() && other.folder == Folder::Broken)
                .then_some(consent),
            data: Some(consent),
        })
    }

    /// The next write of one Kustomization, with the verdict that led to it.
    fn step(mut self, index: usize) -> (Self, Option<Verdict>) {
        let (own, before) = (self.controller[index], self);
        let Some(lifecycle) = own.lifecycle else { return (self, None) };
        if own.is_running() && self.offer == Some(index) {
            (self.offer, self.controller[index].lists_claim) = (None, true);
            return (self, None);
        }
        if own.is_running() && (own.is_suspended || own.folder == Folder::Broken) {
            return (self, None);
        }
        let mut verdict = None;
        match disposition(lifecycle, own.folder == Folder::WithClaim) {
            Disposition::Apply if !own.lists_claim => self.controller[index].lists_claim = true,
            Disposition::Apply => {
                let dry_run =
                    if self.claim == Some(index) { DryRun::Same } else { DryRun::Differs };
                let wanted =
                    Wanted { treatment: Treatment::Apply, exists: self.claim.is_some(), dry_run };
                if need(&wanted) == Need::Write {
                    self.claim = Some(index);
                }
            }
            Disposition::Prune(cause) if own.lists_claim => {
                match *verdict.insert(self.verdict(index, cause)) {
                    Verdict::Delete => {
                        self.claim = None;
                        self.controller.iter_mut().for_each(|it| it.is_approved = false);
                    }
                    Verdict::Forget | Verdict::Disown | Verdict::Leave => {
                        self.controller[index].lists_claim = false
                    }
                    Verdict::HandOver => self.claim = Some(1 - index),
                    Verdict::OfferToNextOwner => self.offer = Some(1 - index),
                    Verdict::Wait | Verdict::Hold(_) => {}
                }
            }
            Disposition::Prune(_) | Disposition::Orphan if own.is_running() => {}
            Disposition::Prune(_) | Disposition::Orphan => self.controller[index].lifecycle = None,
        }
        before.check_write(index, &self);
        (self, verdict)
    }

    fn check_write(&self, index: usize, after: &Self) {
        let own = self.controller[index];
        if self.claim.is_some() && after.claim.is_none() {
            let by_hand =
                matches!(own.lifecycle, Some(Lifecycle::Deleted { cause: Cause::Requested, .. }));
            assert!(own.is_approved || by_hand, "deletes data unasked in {self:#?}");
            assert!(
                !self.controller.iter().any(Kustomization::wants_claim),
                "deletes what is wanted in {self:#?}"
            );
            let other = self.controller[1 - index];
            let may_have_moved = other.is_running() && other.folder == Folder::Broken;
            assert!(
                own.is_approved || !may_have_moved,
                "does not wait for a broken one in {self:#?}"
            );
        }
        let is_tracked = |owner: usize| {
            after.controller[owner].lifecycle.is_some() && after.controller[owner].lists_claim
        };
        assert!(after.claim.is_none_or(is_tracked), "loses track of the claim in {self:#?}");
    }

    /// The states that a commit, a person or a restart can lead to.
    fn disturbances(self) -> Vec<Self> {
        let mut next = vec![Self { offer: None, ..self }];
        for index in 0..2 {
            let own = self.controller[index];
            let mut changes = vec![Kustomization { is_suspended: !own.is_suspended, ..own }];
            let folders = [Folder::Without, Folder::WithClaim, Folder::Broken];
            changes.extend(folders.map(|folder| Kustomization { folder, ..own }));
            if matches!(self.step(index).1, Some(Verdict::Hold(_))) {
                changes.push(Kustomization { is_approved: true, ..own });
            }
            let lives = match own.lifecycle {
                Some(Lifecycle::Running { .. }) => [Cause::Requested, Cause::Consequence]
                    .map(|cause| Lifecycle::Deleted { deletes_its_objects: true, cause })
                    .to_vec(),
                Some(Lifecycle::Deleted { .. }) => Vec::new(),
                None => vec![Lifecycle::Running { prunes: true }],
            };
            changes.extend(
                lives
                    .into_iter()
                    .map(|lifecycle| Kustomization { lifecycle: Some(lifecycle), ..own }),
            );
            next.extend(changes.into_iter().map(|changed| {
                let mut model = self;
                model.controller[index] = changed;
                model
            }));
        }
        next
    }

    /// Once everything is fixed, resumed and approved, the claim must exist if and only if it is wanted.
    fn check_liveness(mut self) {
        let start = self;
        for ks in &mut self.controller {
            ks.is_suspended = false;
            ks.folder = if ks.folder == Folder::Broken { Folder::Without } else { ks.folder };
        }
        for index in (0..2).cycle().take(16) {
            let (next, verdict) = self.step(index);
            self = next;
            self.controller[index].is_approved |= matches!(verdict, Some(Verdict::Hold(_)));
        }
        let is_wanted = self.controller.iter().any(Kustomization::wants_claim);
        assert_eq!(self.claim.is_some(), is_wanted, "from {start:#?}");
        assert!(
            self.controller.iter().all(|it| it.lifecycle.is_none() || it.is_running()),
            "a deletion hangs from {start:#?}"
        );
    }
}

#[test]
fn every_reachable_state_keeps_the_promises() {
    let ks = Kustomization {
        lifecycle: Some(Lifecycle::Running { prunes: true }),
        folder: Folder::Without,
        is_suspended: false,
        lists_claim: false,
        is_approved: false,
    };
    let mut frontier = vec![Model { controller: [ks; 2], claim: None, offer: None }];
    let (mut seen, mut verdicts) =
        (frontier.iter().copied().collect::<HashSet<_>>(), HashSet::new());
    while let Some(model) = frontier.pop() {
        model.check_liveness();
        let steps = [0, 1].map(|index| model.step(index));
        verdicts.extend(steps.iter().filter_map(|(_, verdict)| *verdict));
        let next = steps.into_iter().map(|(next, _)| next).chain(model.disturbances());
        frontier.extend(next.filter(|next| seen.insert(*next)));
    }
    assert_eq!(verdicts.len(), 7, "every verdict on a claim is reached: {verdicts:#?}");
}
