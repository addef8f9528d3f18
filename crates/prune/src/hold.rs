//! Deletions that wait for a person: the condition `Held`, and the approvals that release them.
//!
//! Each risk has a token, derived from the UID of the object at risk. The condition shows one digest of all tokens,
//! which `pawl approve` adds to an annotation. The controller then replaces the digest with the tokens, so that the
//! approval still covers the remaining objects after some have been deleted.

use std::collections::{BTreeSet, HashSet};

use pawl_api::Reconciled;
use pawl_api::meta::{APPROVED, Condition, PRUNED};
use pawl_base::redact::Redactor;
use pawl_base::{ErrorKind, ReconcileError, digest};
use pawl_cluster::{Cluster, Error, FieldManager, ObjectId};
use pawl_controller::change_control::approve_command;
use pawl_controller::{Report, Subscriptions};
use serde_json::{Value, json};

use super::owner::Owner;

pub use super::decide::Reason;

const MOST_SHOWN: usize = 50;
const BEFORE_LIST: &str = "Not deleted: ";
const AFTER_LIST: &str = ". To delete, run ";

/// Identifies one risk in an approval.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Token(String);

impl Token {
    pub(crate) fn new(reason: Reason, uid: &str) -> Self {
        Self::of(&format!("{reason:?} {uid}"))
    }

    fn of(text: &str) -> Self {
        Self(digest::hex_of(&digest::of(text.as_bytes()))[..12].to_owned())
    }

    pub(crate) fn join<'a>(tokens: impl IntoIterator<Item = &'a Self>) -> String {
        tokens.into_iter().map(|token| token.0.as_str()).collect::<Vec<_>>().join(",")
    }
}

/// The approved tokens, from the owner's own annotation and from the parent that pruned the owner.
pub(crate) struct Approvals(HashSet<String>);

impl Approvals {
    pub(crate) fn of(owner: &Owner) -> Self {
        let inherited = owner.annotation(PRUNED).filter(|_| owner.is_leaving());
        let lists = [owner.annotation(APPROVED), inherited].into_iter().flatten();
        Self(lists.flat_map(|list| list.split(',')).map(|it| it.trim().to_owned()).collect())
    }

    pub(crate) fn cover(&self, token: &Token) -> bool {
        self.0.contains(&token.0)
    }
}

pub(crate) struct Hold {
    pub(crate) reason: Reason,
    /// A sentence about one object.
    pub(crate) description: String,
    pub(crate) tokens: Vec<Token>,
}

/// An object whose change may end a wait, with the resourceVersion that was judged (`None` if it did not exist).
pub(crate) struct Watched {
    pub(crate) cluster: Cluster,
    pub(crate) id: ObjectId,
    pub(crate) version: Option<String>,
}

/// An owner's deletions that are held or waiting.
#[derive(Default)]
pub struct Pending {
    pub(crate) holds: Vec<Hold>,
    /// A message for each deletion that waits for something other than an approval.
    pub(crate) waits: Vec<String>,
    pub(crate) watched: Vec<Watched>,
    /// The risks of these deletions, approved or not.
    pub(crate) at_stake: Vec<Token>,
    /// A deletion was postponed or failed, so `at_stake` may be incomplete.
    pub(crate) is_under_way: bool,
}

impl Pending {
    pub fn is_empty(&self) -> bool {
        self.holds.is_empty() && self.waits.is_empty()
    }

    /// The sentences about the held objects.
    pub fn describe(&self) -> String {
        Vec::from_iter(self.holds.iter().map(|hold| &*hold.description)).join("; ")
    }

    /// Whether to poll, because a wait may end without a change to any watched object.
    pub fn needs_another_look(&self) -> bool {
        self.is_under_way || self.holds.iter().any(|hold| hold.reason == Reason::PruneDeferred)
    }

    /// A fingerprint of the watched objects. It changes with their spec, annotations or deletion, but not their status.
    pub async fn fingerprint(&self) -> Vec<Value> {
        let mut fingerprint = Vec::new();
        for Watched { cluster, id, .. } in self.distinct_watched() {
            let live = cluster.find(id).await.ok().flatten().unwrap_or_default();
            let fields = ["uid", "generation", "annotations", "deletionTimestamp"];
            fingerprint.extend(fields.map(|field| live["metadata"][field].clone()));
        }
        fingerprint
    }

    fn distinct_watched(&self) -> Vec<&Watched> {
        let mut seen = HashSet::new();
        self.watched.iter().filter(|it| seen.insert(it.id.identity())).collect()
    }

    pub fn add(&mut self, other: Self) {
        self.holds.extend(other.holds);
        self.waits.extend(other.waits);
        self.watched.extend(other.watched);
        self.at_stake.extend(other.at_stake);
        self.is_under_way |= other.is_under_way;
    }

    /// The pending deletions as an error, for an owner that cannot continue without them.
    pub fn to_error(&self, owner: &Owner) -> Option<ReconcileError> {
        let held = self.reason().map(|reason| ReconcileError {
            reason: reason.name(),
            message: self.message(owner, &Redactor::default()),
            kind: ErrorKind::Waiting,
        });
        held.or_else(|| self.waits.first().cloned().map(ReconcileError::waiting))
    }

    /// Sets or removes the condition `Held`.
    pub fn report<K: Reconciled>(&self, owner: &Owner, report: &mut Report<K>) {
        report.set_held(self.reason().map(|it| (it.name(), self.message(owner, &report.redactor))));
    }

    fn reason(&self) -> Option<Reason> {
        self.holds.iter().map(|hold| hold.reason).min()
    }

    fn tokens(&self) -> BTreeSet<&Token> {
        self.holds.iter().flat_map(|hold| &hold.tokens).collect()
    }

    /// The digest of all tokens. A single token is its own digest.
    fn digest(&self) -> Option<Token> {
        let tokens = self.tokens();
        match tokens.len() {
            0 | 1 => tokens.first().copied().cloned(),
            _ => Some(Token::of(&Token::join(tokens))),
        }
    }

    fn message(&self, owner: &Owner, redactor: &Redactor) -> String {
        let mut lines: Vec<_> = self.holds.iter().map(|it| (it.reason, &it.description)).collect();
        lines.sort();
        let mut parts: Vec<_> =
            lines.iter().take(MOST_SHOWN).map(|(_, line)| redactor.redact(line)).collect();
        if lines.len() > MOST_SHOWN {
            parts.push(format!("and {} more", lines.len() - MOST_SHOWN));
        }
        let way_out = self.digest().map(|Token(digest)| {
            format!("{AFTER_LIST}{}", approve_command(&owner.id().kind, &owner.key(), &digest))
        });
        format!("{BEFORE_LIST}{}{}", parts.join("; "), way_out.unwrap_or_default())
    }

    /// Updates the approvals, and subscribes to the watched objects so that a change triggers the owner's next pass.
    pub async fn follow(
        &self,
        owner: &Owner,
        home: &Cluster,
        subscriptions: &mut Subscriptions,
    ) -> Result<(), Error> {
        self.update_approvals(owner, home).await?;
        let own = owner.id();
        for watched in self.distinct_watched() {
            // Skip the owner itself, or its own status writes would wake it.
            if watched.id.identity() != own.identity() {
                watched.follow(subscriptions).await?;
            }
        }
        Ok(())
    }

    /// Expands an approved digest into its tokens, and drops tokens that are no longer at stake, so that they cannot
    /// cover a later commit. Changing the annotation triggers the next pass.
    async fn update_approvals(&self, owner: &Owner, home: &Cluster) -> Result<(), Error> {
        let Some(present) = owner.annotation(APPROVED) else { return Ok(()) };
        let approved = match self.digest() {
            Some(digest) if Approvals::of(owner).cover(&digest) => {
                let earlier = present.split(',').map(str::trim).filter(|it| *it != digest.0);
                let tokens = self.tokens().into_iter().map(|it| it.0.as_str());
                json!(earlier.chain(tokens).collect::<Vec<_>>().join(","))
            }
            // Not all risks are known yet, so keep every approval for now.
            _ if self.is_under_way => return Ok(()),
            _ => {
                let at_stake: HashSet<_> = self.at_stake.iter().map(|it| it.0.as_str()).collect();
                let kept = present.split(',').filter(|it| at_stake.contains(it.trim()));
                json!(Some(kept.collect::<Vec<_>>().join(",")).filter(|it| !it.is_empty()))
            }
        };
        if approved == present {
            return Ok(());
        }
        let (id, home) = (owner.id(), home.as_manager(FieldManager::Pawl));
        let patch = json!({ "metadata": { "annotations": { APPROVED: approved } } });
        match home.merge(&home.resource(&id.api_version, &id.kind).await?, &id.key(), &patch).await
        {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }
}

impl Watched {
    pub(crate) fn new(cluster: &Cluster, id: &ObjectId, live: &Value) -> Self {
        let version = live["metadata"]["resourceVersion"].as_str().map(str::to_owned);
        Self { cluster: cluster.clone(), id: id.clone(), version }
    }

    async fn follow(&self, subscriptions: &mut Subscriptions) -> Result<(), Error> {
        let Self { cluster, id, version } = self;
        let Some(resource) = cluster.resource_in_any_version(id).await? else { return Ok(()) };
        let mut task = None;
        subscriptions
            .add(|waker| cluster.subscribe(&resource, id.key(), task.insert(waker.clone())));
        // The object may have changed after it was judged and before the subscription began.
        let has_changed = match version {
            Some(seen) => match cluster.find(id).await {
                Err(error) if error.is_outage() => return Err(error),
                Err(_) => false,
                Ok(live) => live.is_none_or(|it| it["metadata"]["resourceVersion"] != **seen),
            },
            None => false,
        };
        task.filter(|_| has_changed).inspect(|waker| waker.wake());
        Ok(())
    }
}

/// Wakes the task when the object changes from `live`.
pub async fn wake_on_change(
    cluster: &Cluster,
    (id, live): (&ObjectId, &Value),
    subscriptions: &mut Subscriptions,
) -> Result<(), Error> {
    Watched::new(cluster, id, live).follow(subscriptions).await
}

impl Reason {
    fn name(self) -> &'static str {
        match self {
            Self::DataWouldBeDeleted => "DataWouldBeDeleted",
            Self::PruneDeferred => "PruneDeferred",
            Self::StillInUse => "StillInUse",
        }
    }
}

/// One sentence for each object that the condition names.
pub fn lines_in(held: &Condition) -> impl Iterator<Item = &str> {
    let list = held.message.strip_prefix(BEFORE_LIST).unwrap_or(&held.message);
    list.rsplit_once(AFTER_LIST).map_or(list, |(list, _)| list).split("; ")
}
