//! One attempt to bring a repository up to date.
//!
//! It works everything out from what Git holds, so repeating it after a crash makes no second commit.

use std::collections::BTreeMap;
use std::sync::Arc;

use pawl_api::Key;
use pawl_base::memory::{Meter, Reserved};
use pawl_base::{ReconcileError, digest, without_stalling_others};
use pawl_fetch::versions::non_empty;
use pawl_fetch::{Commit, Forge, GitServer, Policy, PullRequest, Pushed, Snapshot, Tip};

use super::markers::{self, Edit, Policies};
use super::message;
use super::target::{Delivery, Target};

/// A file's parsed form, its text and the new text, as a multiple of its size.
const MEMORY_FACTOR: usize = 16;

pub(super) struct Update<'a> {
    pub(super) owner: &'a Key,
    pub(super) target: &'a Target,
    pub(super) policies: &'a Arc<Policies>,
    pub(super) server: &'a GitServer<'a>,
    pub(super) parents: &'a Parents,
    /// Whether an earlier attempt of this pass has made a commit.
    pub(super) has_pushed: bool,
}

/// What the commits that are built on must be signed with.
#[derive(Default)]
pub(super) struct Parents {
    pub(super) base: Policy,
    pub(super) branch: Policy,
}

pub(super) enum Outcome {
    /// A commit was pushed. The next attempt finds it, and does what remains.
    Pushed {
        commit: String,
        message: String,
    },
    /// Someone else has pushed meanwhile.
    Overtaken,
    UpToDate(Findings),
}

#[derive(Clone, Default)]
pub(super) struct Findings {
    /// The tip of the branch, if this automation's author has committed it.
    pub(super) own_commit: Option<String>,
    /// For the Ready condition.
    pub(super) remarks: Vec<String>,
}

/// A commit, and the edits that it needs.
struct Survey {
    snapshot: Snapshot,
    edits: Reserved<Vec<Edit>>,
}

impl Survey {
    fn has_changes(&self) -> bool {
        self.edits.iter().any(|it| !it.changes.is_empty())
    }

    /// Equal for equal edits, whatever else the commit holds.
    fn fingerprint(&self) -> String {
        let changed = self.edits.iter().filter(|it| !it.changes.is_empty());
        digest::of_json(&Vec::from_iter(changed.map(|it| (&it.path, digest::of(&it.content)))))
    }

    fn problems(&self) -> Vec<String> {
        let problems = self.edits.iter().filter_map(|it| Some((&it.path, it.problem.as_ref()?)));
        problems
            .take(3)
            .map(|(path, problem)| format!("not updated in {path:.200}: {problem}"))
            .collect()
    }
}

impl Update<'_> {
    /// `last_push` is the commit that the status knows to have been delivered in full.
    pub(super) async fn attempt(&self, last_push: Option<&str>) -> Result<Outcome, ReconcileError> {
        let tip = self.server.branch.as_ref();
        let base = (&self.server.base, &self.parents.base);
        let Some(mut survey) =
            self.survey(tip.map_or(base, |it| (it, &self.parents.branch))).await?
        else {
            return Ok(Outcome::Overtaken);
        };
        let is_own = survey.snapshot.committer_email() == self.target.commit.author.email;
        let own_commit = tip.filter(|_| is_own);
        let mut remarks = Vec::new();
        if let Delivery::PullRequest(forge, into) = &self.target.delivery {
            let Some(tip) = tip else { return self.commit_or_rest(survey).await };
            let Some(base) = self.survey(base).await? else {
                return Ok(Outcome::Overtaken);
            };
            // A branch that has nothing to lose is made anew from the base, so that it never conflicts.
            let note = survey.snapshot.note(self.owner);
            let is_outdated = base.has_changes()
                && match note {
                    Some(note) => note != base.fingerprint(),
                    None => {
                        self.pull_request((*forge, into)).await?.has_merged(&tip.commit()).await?
                    }
                };
            if is_outdated {
                return self.commit(base, true).await;
            } else if note.is_none() && survey.has_changes() {
                return self.commit(survey, false).await;
            }
            remarks.extend(self.propose((*forge, into), tip, &survey, &base).await?);
            survey = base;
        } else if survey.has_changes() {
            return self.commit(survey, false).await;
        }
        if let (Some((reference, is_forced)), Some(tip)) =
            (&self.target.refspec, tip.filter(|_| is_own || self.has_pushed))
            && last_push != Some(&tip.commit())
            && self.server.forward(tip, (reference, *is_forced), &self.target.options).await?
                == Pushed::TooLate
        {
            return Ok(Outcome::Overtaken);
        }
        remarks.extend(survey.problems());
        Ok(Outcome::UpToDate(Findings { own_commit: own_commit.map(Tip::commit), remarks }))
    }

    /// For a pull request whose branch does not exist.
    async fn commit_or_rest(&self, base: Survey) -> Result<Outcome, ReconcileError> {
        match base.has_changes() {
            true => self.commit(base, true).await,
            false => Ok(Outcome::UpToDate(Findings { own_commit: None, remarks: base.problems() })),
        }
    }

    async fn survey(
        &self,
        (tip, policy): (&Tip, &Policy),
    ) -> Result<Option<Survey>, ReconcileError> {
        let Some(snapshot) = self.server.snapshot(tip, policy).await? else {
            return Ok(None);
        };
        let (policies, root) = (self.policies.clone(), &self.target.root);
        let edit = move |path: &str, content: &[u8], meter: &Meter| {
            if !markers::has_marker(content) {
                return Ok(None);
            }
            meter.make_room(MEMORY_FACTOR * content.len())?;
            let edit = markers::edit(path, content, &policies);
            meter.charge(path.len() + 4 * edit.content.len()).map(|()| Some(edit))
        };
        let (snapshot, Reserved { value, reservation }) =
            snapshot.read(root.clone(), markers::is_manifest, edit).await?;
        let mut edits = value.ok_or_else(|| {
            let message =
                format!("spec.update.path: {} has no folder or file {root:?}", tip.revision());
            ReconcileError::transient("UpdateFailed", message)
        })?;
        edits.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(Some(Survey { snapshot, edits: Reserved { value: edits, reservation } }))
    }

    /// A sealed commit may be replaced later.
    async fn commit(&self, survey: Survey, is_sealed: bool) -> Result<Outcome, ReconcileError> {
        let (Target { commit: settings, branch, options, root, .. }, owner) =
            (self.target, self.owner);
        let message =
            without_stalling_others(|| message::render(settings, owner, root, &survey.edits))?;
        let note = is_sealed.then(|| survey.fingerprint());
        let changed = survey.edits.value.into_iter().filter(|it| !it.changes.is_empty());
        let mut draft = survey
            .snapshot
            .draft(BTreeMap::from_iter(changed.map(|it| (it.path, it.content))))
            .await?;
        let commit = Commit {
            name: non_empty(&settings.author.name).unwrap_or("pawl"),
            email: &settings.author.email,
            message: &message,
            signing_key: settings.signing_key.as_ref(),
            owner,
            note: note.as_deref(),
        };
        Ok(match self.server.commit((&mut draft.value, commit), branch, options).await? {
            Pushed::Commit(commit) => Outcome::Pushed { commit, message },
            Pushed::TooLate => Outcome::Overtaken,
        })
    }

    async fn pull_request<'a>(
        &'a self,
        (forge, into): (Forge, &'a str),
    ) -> Result<PullRequest<'a>, ReconcileError> {
        self.server.pull_request(&self.target.repository, forge, (&self.target.branch, into)).await
    }

    /// Opens, updates or closes the pull request. Returns a remark about it.
    async fn propose(
        &self,
        into: (Forge, &str),
        tip: &Tip,
        branch: &Survey,
        base: &Survey,
    ) -> Result<Option<String>, ReconcileError> {
        let Target { commit: settings, root, .. } = self.target;
        let request = self.pull_request(into).await?;
        if !base.has_changes() {
            // One that has other people's commits is theirs to close.
            let is_ours_alone = branch.snapshot.note(self.owner).is_some();
            let closed = if is_ours_alone { request.withdraw().await? } else { None };
            return Ok(
                closed.map(|it| format!("closed the pull request {it}, which is no longer needed"))
            );
        }
        let message =
            without_stalling_others(|| message::render(settings, self.owner, root, &base.edits))?;
        let (title, body) = (
            message.lines().next().unwrap_or_default(),
            message::description(self.owner, &base.edits),
        );
        Ok(Some(match request.propose(&tip.commit(), title, &body).await? {
            Some(address) => format!("the pull request {address} is open"),
            None => "the pull request was closed, and the next change opens another".to_owned(),
        }))
    }
}
