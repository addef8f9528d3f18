//! Explores every state that one claim can reach between two Kustomizations, and checks the promises.
//!
//! The model stands for Git and the cluster. A pass makes one write at a time, so that any other pass, commit
//! or restart can come between two writes.

use std::collections::HashSet;

use super::*;
use crate::prune::decide::{Consent, Facts, Heir, Standing, Verdict, decide};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Folder {
    Without,
    WithClaim,
    Broken,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Kustomization {
    /// `None` once it is gone.
    life: Option<Life>,
    folder: Folder,
    is_suspended: bool,
    lists_claim: bool,
    is_approved: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Model {
    syncs: [Kustomization; 2],
    /// Whose labels the claim bears, if it exists.
    claim: Option<usize>,
    /// The one that has been asked to list the claim. A restart forgets that.
    offer: Option<usize>,
}

impl Kustomization {
    fn is_running(&self) -> bool {
        matches!(self.life, Some(Life::Running { .. }))
    }

    fn wants_claim(&self) -> bool {
        self.is_running() && self.folder == Folder::WithClaim
    }
}

impl Model {
    fn verdict(&self, index: usize, cause: Cause) -> Verdict {
        let (own, other) = (self.syncs[index], self.syncs[1 - index]);
        let consent = if own.is_approved { Consent::Given } else { Consent::Missing };
        decide(&Facts {
            cause,
            owner_is_leaving: !own.is_running(),
            standing: if self.claim == Some(index) { Standing::Ours } else { Standing::Foreign },
            is_role_binding: false,
            heir: other.wants_claim().then_some(if other.lists_claim {
                Heir::Listed
            } else {
                Heir::Willing
            }),
            user: None,
            broken_sibling: (other.is_running() && other.folder == Folder::Broken)
                .then_some(consent),
            data: Some(consent),
        })
    }

    /// The next write of one Kustomization, with the verdict that led to it.
    fn step(mut self, index: usize) -> (Self, Option<Verdict>) {
        let (own, before) = (self.syncs[index], self);
        let Some(life) = own.life else { return (self, None) };
        if own.is_running() && self.offer == Some(index) {
            (self.offer, self.syncs[index].lists_claim) = (None, true);
            return (self, None);
        }
        if own.is_running() && (own.is_suspended || own.folder == Folder::Broken) {
            return (self, None);
        }
        let mut verdict = None;
        match fate(life, own.folder == Folder::WithClaim) {
            Fate::Apply if !own.lists_claim => self.syncs[index].lists_claim = true,
            Fate::Apply => {
                let dry_run =
                    if self.claim == Some(index) { DryRun::Same } else { DryRun::Differs };
                let wanted =
                    Wanted { treatment: Treatment::Apply, exists: self.claim.is_some(), dry_run };
                if need(&wanted) == Need::Write {
                    self.claim = Some(index);
                }
            }
            Fate::Prune(cause) if own.lists_claim => {
                match *verdict.insert(self.verdict(index, cause)) {
                    Verdict::Delete => {
                        self.claim = None;
                        self.syncs.iter_mut().for_each(|it| it.is_approved = false);
                    }
                    Verdict::Forget | Verdict::Disown | Verdict::Leave => {
                        self.syncs[index].lists_claim = false
                    }
                    Verdict::HandOver => self.claim = Some(1 - index),
                    Verdict::Offer => self.offer = Some(1 - index),
                    Verdict::Wait | Verdict::Hold(_) => {}
                }
            }
            Fate::Prune(_) | Fate::Orphan if own.is_running() => {}
            Fate::Prune(_) | Fate::Orphan => self.syncs[index].life = None,
        }
        before.check_write(index, &self);
        (self, verdict)
    }

    fn check_write(&self, index: usize, after: &Self) {
        let own = self.syncs[index];
        if self.claim.is_some() && after.claim.is_none() {
            let by_hand = matches!(own.life, Some(Life::Deleted { cause: Cause::Requested, .. }));
            assert!(own.is_approved || by_hand, "deletes data unasked in {self:#?}");
            assert!(
                !self.syncs.iter().any(Kustomization::wants_claim),
                "deletes what is wanted in {self:#?}"
            );
            let other = self.syncs[1 - index];
            let may_have_moved = other.is_running() && other.folder == Folder::Broken;
            assert!(
                own.is_approved || !may_have_moved,
                "does not wait for a broken one in {self:#?}"
            );
        }
        let is_tracked =
            |owner: usize| after.syncs[owner].life.is_some() && after.syncs[owner].lists_claim;
        assert!(after.claim.is_none_or(is_tracked), "loses track of the claim in {self:#?}");
    }

    /// What Git, people and restarts can do.
    fn disturbances(self) -> Vec<Self> {
        let mut next = vec![Self { offer: None, ..self }];
        for index in 0..2 {
            let own = self.syncs[index];
            let mut changes = vec![Kustomization { is_suspended: !own.is_suspended, ..own }];
            let folders = [Folder::Without, Folder::WithClaim, Folder::Broken];
            changes.extend(folders.map(|folder| Kustomization { folder, ..own }));
            if matches!(self.step(index).1, Some(Verdict::Hold(_))) {
                changes.push(Kustomization { is_approved: true, ..own });
            }
            let lives = match own.life {
                Some(Life::Running { .. }) => [Cause::Requested, Cause::Consequence]
                    .map(|cause| Life::Deleted { deletes_its_objects: true, cause })
                    .to_vec(),
                Some(Life::Deleted { .. }) => Vec::new(),
                None => vec![Life::Running { prunes: true }],
            };
            changes.extend(lives.into_iter().map(|life| Kustomization { life: Some(life), ..own }));
            next.extend(changes.into_iter().map(|changed| {
                let mut model = self;
                model.syncs[index] = changed;
                model
            }));
        }
        next
    }

    /// Once all is mended, resumed and approved, the claim is there exactly if it is wanted.
    fn check_liveness(mut self) {
        let start = self;
        for sync in &mut self.syncs {
            sync.is_suspended = false;
            sync.folder = if sync.folder == Folder::Broken { Folder::Without } else { sync.folder };
        }
        for index in (0..2).cycle().take(16) {
            let (next, verdict) = self.step(index);
            self = next;
            self.syncs[index].is_approved |= matches!(verdict, Some(Verdict::Hold(_)));
        }
        let is_wanted = self.syncs.iter().any(Kustomization::wants_claim);
        assert_eq!(self.claim.is_some(), is_wanted, "from {start:#?}");
        assert!(
            self.syncs.iter().all(|it| it.life.is_none() || it.is_running()),
            "a deletion hangs from {start:#?}"
        );
    }
}

#[test]
fn every_reachable_state_keeps_the_promises() {
    let sync = Kustomization {
        life: Some(Life::Running { prunes: true }),
        folder: Folder::Without,
        is_suspended: false,
        lists_claim: false,
        is_approved: false,
    };
    let mut frontier = vec![Model { syncs: [sync; 2], claim: None, offer: None }];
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
