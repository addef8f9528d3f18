//! A Git repository that pawl writes to. Every push names the commit that it replaces, so none loses another's.

use std::collections::BTreeMap;
use std::io::BufReader;

use pawl_api::source::GitRepository;
use pawl_base::{ReconcileError, blocking};
use url::Url;

use super::object::{Id, Kind};
use super::protocol::{Depth, Service};
use super::push::{self, Command};
use super::reference::{Choice, Wanted};
use super::remote::{Access, Remote, context};
use super::{Commit, Draft, FAILED, Found, Snapshot};
use crate::{Fetcher, Policy};

/// How Gerrit, Gitea and Forgejo refuse a commit that is already under review. They list no reference that would show it.
const REPEATED: [&str; 3] = ["no new changes", "same with old commit", "same as the old commit"];

pub struct GitServer<'a> {
    pub(super) fetcher: &'a Fetcher,
    pub(super) url: Url,
    pub(super) access: Access,
    /// What `spec.ref` selects.
    pub base: Tip,
    /// `None` if the branch that was asked about does not exist.
    pub branch: Option<Tip>,
}

/// A commit that a reference pointed to.
#[derive(Clone)]
pub struct Tip(Choice);

#[derive(Debug, PartialEq)]
pub enum Pushed {
    Commit(String),
    /// Someone else has moved the reference, and nothing was changed.
    TooLate,
}

impl Tip {
    /// In Flux's format.
    pub fn revision(&self) -> &str {
        &self.0.revision
    }

    pub fn commit(&self) -> String {
        self.0.commit.to_string()
    }
}

impl Fetcher {
    /// Asks where `spec.ref` and a branch are now.
    pub async fn git_server(
        &self,
        repository: &GitRepository,
        branch: &str,
    ) -> Result<GitServer<'_>, ReconcileError> {
        let Found { remote, access, choice } =
            self.find_commit(repository, Wanted::of(&repository.spec)?).await?;
        let branch = Wanted::Branch(branch.to_owned()).choose(&remote.listing).ok().map(Tip);
        let url = remote.url.clone();
        remote.close().await;
        Ok(GitServer { fetcher: self, url, access, base: Tip(choice), branch })
    }
}

impl GitServer<'_> {
    /// `None` if the reference has moved since.
    pub async fn snapshot(
        &self,
        Tip(choice): &Tip,
        policy: &Policy,
    ) -> Result<Option<Snapshot>, ReconcileError> {
        let remote = Remote::open(self.fetcher, &self.url, &self.access).await?;
        let is_offered = |want| remote.listing.references.values().any(|it| it == want);
        if !(choice.wants.iter().all(is_offered)
            || remote.listing.can("allow-reachable-sha1-in-want"))
        {
            remote.close().await;
            return Ok(None);
        }
        let (download, namespace) = (remote.fetch(choice).await?, &self.access.namespace);
        let (download, _) = self.fetcher.verify_git(download, (choice, namespace), policy).await?;
        Snapshot::new(download, self.fetcher.memory.clone(), namespace.clone()).await.map(Some)
    }

    /// Commits a draft to the branch that was asked about.
    pub async fn commit(
        &self,
        (draft, commit): (&mut Draft, Commit<'_>),
        branch: &str,
        options: &BTreeMap<String, String>,
    ) -> Result<Pushed, ReconcileError> {
        let new = commit.add_to(draft, self.fetcher).await?;
        let (reference, old) =
            (&format!("refs/heads/{branch}"), self.branch.as_ref().map(|it| it.0.commit));
        self.push(Command { reference, old, new, objects: &draft.objects, options }).await
    }

    /// Points a second reference to the tip of the branch. Unless it is forced, it only moves forward.
    pub async fn forward(
        &self,
        Tip(tip): &Tip,
        (reference, is_forced): (&str, bool),
        options: &BTreeMap<String, String>,
    ) -> Result<Pushed, ReconcileError> {
        let old = self.find(reference).await?;
        if let Some(old) = old.filter(|old| *old != tip.commit && !is_forced) {
            let history = Tip(Choice { depth: Depth::History, ..tip.clone() });
            let Some(history) = self.snapshot(&history, &Policy::default()).await? else {
                return Ok(Pushed::TooLate);
            };
            if !history.has(old) {
                return Err(
                    self.refused(format!("{reference} has commits that {} lacks", tip.revision))
                );
            }
        }
        let objects: &[(Kind, Vec<u8>)] = &[];
        match self.push(Command { reference, old, new: tip.commit, objects, options }).await {
            Err(error)
                if reference.starts_with("refs/for/")
                    && REPEATED.iter().any(|it| error.message.contains(it)) =>
            {
                Ok(Pushed::Commit(tip.commit.to_string()))
            }
            other => other,
        }
    }

    async fn push(&self, command: Command<'_>) -> Result<Pushed, ReconcileError> {
        let outcome = |found: Option<Id>| match found {
            _ if found == Some(command.new) => Some(Pushed::Commit(command.new.to_string())),
            _ => (found != command.old).then_some(Pushed::TooLate),
        };
        let remote =
            Remote::open_for(Service::ReceivePack, self.fetcher, &self.url, &self.access).await?;
        if let Some(outcome) = outcome(remote.listing.references.get(command.reference).copied()) {
            remote.close().await;
            return Ok(outcome);
        }
        let request = command.encode(&remote.listing).map_err(|error| self.refused(error))?;
        let send = async {
            let (listing, answer) = remote.exchange(request).await?;
            let check =
                move || push::check_report(&listing, BufReader::new(std::fs::File::open(answer)?));
            blocking(check).await.map_err(|error| self.refused(error))
        };
        match send.await {
            Ok(()) => Ok(Pushed::Commit(command.new.to_string())),
            // Servers word a lost race in many ways, and an answer can get lost after the push has landed.
            Err(error) => self.find(command.reference).await.ok().and_then(outcome).ok_or(error),
        }
    }

    async fn find(&self, reference: &str) -> Result<Option<Id>, ReconcileError> {
        let remote = Remote::open(self.fetcher, &self.url, &self.access).await?;
        let found = remote.listing.references.get(reference).copied();
        remote.close().await;
        Ok(found)
    }

    fn refused(&self, cause: impl std::fmt::Display) -> ReconcileError {
        ReconcileError::transient(FAILED, cause).during(context(Service::ReceivePack, &self.url))
    }
}
