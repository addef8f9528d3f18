//! Which commit `spec.ref` means, and what to ask the server for to get it.

use pawl_api::source::GitRepositorySpec;
use pawl_base::ReconcileError;
use pawl_semver::Constraints;

use super::FAILED;
use super::object::Id;
use super::protocol::{Depth, Listing};
use crate::versions::{self, non_empty};

const BRANCHES: &str = "refs/heads/";
const TAGS: &str = "refs/tags/";
const PEELED: &str = "^{}";

pub(super) enum Wanted {
    /// With the branch that it is on, if known.
    Commit(Id, Option<String>),
    Name(String),
    Range(Constraints),
    Tag(String),
    Branch(String),
    /// A full name, a tag or a branch, in that order, as on Git's command line.
    Any(String),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Choice {
    /// In Flux's format, such as `main@sha1:HEX`.
    pub revision: String,
    pub commit: Id,
    pub(crate) wants: Vec<Id>,
    pub depth: Depth,
    /// The branch that the commit is said to be on. Only its history can show whether that is so.
    pub claimed_branch: Option<String>,
    /// The tag that was asked for, and the object that it names.
    pub tag: Option<(String, Id)>,
}

impl Wanted {
    pub(super) fn of(spec: &GitRepositorySpec) -> Result<Self, ReconcileError> {
        let reference = spec.reference.clone().unwrap_or_default();
        let branch = non_empty(&reference.branch).map(str::to_owned);
        Ok(if let Some(commit) = non_empty(&reference.commit) {
            let short = || {
                ReconcileError::stalled(
                    "InvalidReference",
                    "spec.ref.commit must have all 40 hex digits",
                )
            };
            Self::Commit(Id::from_hex(commit.as_bytes()).map_err(|_| short())?, branch)
        } else if let Some(name) = non_empty(&reference.name) {
            Self::Name(name.to_owned())
        } else if let Some(range) = non_empty(&reference.semver) {
            Self::Range(versions::range("spec.ref.semver", range)?)
        } else if let Some(tag) = non_empty(&reference.tag) {
            Self::Tag(tag.to_owned())
        } else {
            Self::Branch(branch.unwrap_or_else(|| "master".to_owned()))
        })
    }

    pub(super) fn named(name: &str) -> Self {
        match Id::from_hex(name.as_bytes()) {
            Ok(commit) => Self::Commit(commit, None),
            Err(_) => Self::Any(if name.is_empty() { "HEAD" } else { name }.to_owned()),
        }
    }

    pub(crate) fn choose(&self, listing: &Listing) -> Result<Choice, ReconcileError> {
        if listing.references.is_empty() {
            return Err(ReconcileError::transient("EmptyGitRepository", "the repository is empty"));
        }
        let lacks =
            |what| ReconcileError::transient(FAILED, format!("the repository has no {what}"));
        let tag = |tag: &str| tip(listing, &format!("{TAGS}{tag}"), tag);
        let branch = |branch: &str| {
            tip(listing, &format!("{BRANCHES}{branch}"), branch).ok_or_else(|| {
                let others: Vec<_> = named(listing, BRANCHES).take(5).collect();
                lacks(format!("branch {branch:?}; its branches include {others:?}"))
            })
        };
        match self {
            Self::Branch(name) => branch(name),
            Self::Any(name) => {
                let found = ["", "refs/", TAGS]
                    .iter()
                    .find_map(|it| tip(listing, &format!("{it}{name}"), name));
                found.map_or_else(|| branch(name), Ok)
            }
            Self::Tag(name) => tag(name).ok_or_else(|| lacks(format!("tag {name:?}"))),
            Self::Name(name) => tip(listing, name.trim_end_matches(PEELED), name)
                .ok_or_else(|| lacks(format!("reference {name:?}"))),
            Self::Range(range) => {
                self.builds(listing).pop().ok_or_else(|| lacks(format!("tag in the range {range}")))
            }
            Self::Commit(commit, on) => {
                let revision = on.iter().map(|on| format!("{on}@")).collect::<String>()
                    + &format!("sha1:{commit}");
                let tips = match on {
                    Some(on) => branch(on)?.wants,
                    None => branches_and_tags(listing),
                };
                // A server would also hand out a commit from another branch, or from an unmerged pull request.
                let can_ask = tips.contains(commit)
                    || on.is_none() && listing.can("allow-reachable-sha1-in-want");
                let (wants, depth) =
                    if can_ask { (vec![*commit], Depth::Tip) } else { (tips, Depth::History) };
                Ok(Choice {
                    revision,
                    commit: *commit,
                    wants,
                    depth,
                    claimed_branch: on.clone(),
                    tag: None,
                })
            }
        }
    }

    /// For a range, the tags of its newest version. Several differ only in their build metadata.
    pub(super) fn builds(&self, listing: &Listing) -> Vec<Choice> {
        let Self::Range(range) = self else { return Vec::new() };
        let tags = named(listing, TAGS).filter_map(|tag| Some((versions::parse(tag)?, tag)));
        let newest = versions::newest(range, tags).into_iter();
        newest.filter_map(|tag| tip(listing, &format!("{TAGS}{tag}"), tag)).collect()
    }
}

fn tip(listing: &Listing, name: &str, label: &str) -> Option<Choice> {
    let want = *listing.references.get(name)?;
    let commit = listing.references.get(&format!("{name}{PEELED}")).copied().unwrap_or(want);
    Some(Choice {
        revision: format!("{label}@sha1:{commit}"),
        commit,
        wants: vec![want],
        depth: Depth::Tip,
        claimed_branch: None,
        tag: name.strip_prefix(TAGS).map(|tag| (tag.to_owned(), want)),
    })
}

fn named<'a>(listing: &'a Listing, prefix: &'a str) -> impl Iterator<Item = &'a str> {
    listing.references.keys().filter_map(move |name| name.strip_prefix(prefix))
}

fn branches_and_tags(listing: &Listing) -> Vec<Id> {
    let is_wanted = |name: &str| {
        (name.starts_with(BRANCHES) || name.starts_with(TAGS)) && !name.ends_with(PEELED)
    };
    let tips = listing.references.iter().filter(|(name, _)| is_wanted(name));
    tips.map(|(_, id)| *id).collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}
