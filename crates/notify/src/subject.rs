//! What is known of each object that an Alert could be about.

use std::collections::HashMap;
use std::time::Instant;

use pawl_api::Key;
use pawl_api::kustomize::{NAME_LABEL, NAMESPACE_LABEL};
use pawl_api::meta::ConditionStatus::{True, Unknown};
use pawl_controller::{ConditionType, Observation};

use crate::commit::Verdict;
use crate::notice::{of_controller, shortened};
use crate::problem;

pub(crate) const KUSTOMIZATION: &str = "Kustomization";

/// A kind, a namespace and a name.
pub(crate) type Id = (String, Key);

pub(crate) struct Subject {
    pub(crate) seen: Observation,
    /// Its inputs, and whether it was Ready, when it last had a result.
    result: Option<(String, bool)>,
    /// When it was first seen, or last had another result.
    pub(crate) changed_at: Instant,
    /// Its source's revision, and when the first pass for that began.
    revision: Option<(String, Instant)>,
    /// For a Kustomization: what has become of its releases at that revision.
    pub(crate) releases: Option<Verdict>,
}

#[derive(Default)]
pub(crate) struct Subjects(pub(crate) HashMap<Id, Subject>);

impl Subject {
    pub(crate) fn revision(&self) -> Option<&str> {
        self.revision.as_ref().map(|(revision, _)| &**revision)
    }
}

impl Subjects {
    /// Also returns the object that had this name before, if it was another one.
    pub(crate) fn put(&mut self, mut seen: Observation) -> (Id, Option<Subject>) {
        seen.conditions.iter_mut().for_each(|it| it.message = shortened(&it.message));
        let id = (seen.involved.kind().to_owned(), seen.involved.key());
        let (earlier, replaced) = match self.0.remove(&id) {
            Some(it) if it.seen.involved.reference.uid != seen.involved.reference.uid => {
                (None, Some(it))
            }
            earlier => (earlier, None),
        };
        let ready = ConditionType::Ready.find(&seen.conditions).filter(|it| it.status != Unknown);
        let result = ready
            .map(|it| (problem::attempt(&seen), it.status == True))
            .or_else(|| earlier.as_ref()?.result.clone());
        let changed_at = earlier
            .as_ref()
            .filter(|it| it.result == result)
            .map_or_else(Instant::now, |it| it.changed_at);
        let named = of_controller(&seen.annotations)
            .find(|(name, _)| *name == "revision")
            .map(|(_, it)| it.clone());
        let (revision, releases) = match earlier {
            Some(it) if named.is_none() || it.revision() == named.as_deref() => {
                (it.revision, it.releases)
            }
            _ => (named.map(|it| (it, seen.began)), None),
        };
        self.0.insert(id.clone(), Subject { seen, result, changed_at, revision, releases });
        (id, replaced)
    }

    /// The revision of a Kustomization's source, or else of the Kustomization that applies the object.
    pub(crate) fn commit_of<'a>(&'a self, subject: &'a Subject) -> Option<&'a str> {
        let involved = &subject.seen.involved;
        if involved.kind() == KUSTOMIZATION {
            return subject.revision();
        }
        let owner =
            Key::new(involved.labels.get(NAMESPACE_LABEL)?, involved.labels.get(NAME_LABEL)?);
        self.0.get(&(KUSTOMIZATION.to_owned(), owner))?.revision()
    }

    /// When any object first worked on a revision. What has changed before that is not the revision's doing.
    pub(crate) fn first_sight_of(&self, revision: &str) -> Option<Instant> {
        let all = self.0.values().filter_map(|it| it.revision.as_ref());
        all.filter(|(it, _)| it == revision).map(|(_, since)| *since).min()
    }
}
