//! Deletions that wait for a person: the condition `Held`, and the approvals that release them.
//!
//! Each risk has a token, made from the UID of the object at stake. The condition shows one digest of all
//! tokens, and `pawl approve` adds that to an annotation. The controller then replaces it with the tokens, so
//! that the approval still covers the rest when a part has been deleted.

use std::collections::{BTreeSet, HashSet};

use pawl_api::meta::{APPROVED, Condition, ConditionStatus, PRUNED};
use serde_json::{Value, json};

pub(crate) use super::decide::Reason;
use super::owner::Owner;
use crate::cluster::{Cluster, Error, FieldManager, ObjectId};
use crate::runtime::conditions::{Conditions, Kind};
use crate::runtime::digest;
use crate::runtime::obstacle::{Obstacle, Outlook};
use crate::runtime::queue::Interests;
use crate::runtime::redact::Redactor;

const MOST_SHOWN: usize = 50;
const BEFORE_LIST: &str = "Not deleted: ";
const AFTER_LIST: &str = ". To delete, run ";
const BEFORE_DIGEST: &str = " (change ";

/// Stands for one risk in an approval.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Token(String);

impl Token {
    pub(super) fn new(reason: Reason, uid: &str) -> Self {
        Self::of(&format!("{reason:?} {uid}"))
    }

    fn of(text: &str) -> Self {
        Self(digest::hex_of(&digest::of(text.as_bytes()))[..12].to_owned())
    }

    pub(super) fn join<'a>(tokens: impl IntoIterator<Item = &'a Self>) -> String {
        tokens.into_iter().map(|token| token.0.as_str()).collect::<Vec<_>>().join(",")
    }
}

/// What a person has agreed to, on an owner or on the one that pruned it.
pub(super) struct Approvals(HashSet<String>);

impl Approvals {
    pub(super) fn of(owner: &Owner) -> Self {
        let inherited = owner.annotation(PRUNED).filter(|_| owner.is_leaving());
        let lists = [owner.annotation(APPROVED), inherited].into_iter().flatten();
        Self(lists.flat_map(|list| list.split(',')).map(|it| it.trim().to_owned()).collect())
    }

    pub(super) fn cover(&self, token: &Token) -> bool {
        self.0.contains(&token.0)
    }
}

pub(super) struct Hold {
    pub(super) reason: Reason,
    /// A sentence about one object.
    pub(super) description: String,
    pub(super) tokens: Vec<Token>,
}

/// An object whose change may end a wait, with the version that was judged. That is `None` if there was none.
pub(super) struct Watched {
    pub(super) cluster: Cluster,
    pub(super) id: ObjectId,
    pub(super) version: Option<String>,
}

/// The deletions that an owner still owes.
#[derive(Default)]
pub(crate) struct Pending {
    pub(super) holds: Vec<Hold>,
    /// Why each of the others waits.
    pub(super) waits: Vec<String>,
    pub(super) watched: Vec<Watched>,
    /// The risks of these deletions, approved or not.
    pub(super) at_stake: Vec<Token>,
    /// One of them was stopped before its risks were known.
    pub(super) is_under_way: bool,
}

impl Pending {
    pub(crate) fn is_empty(&self) -> bool {
        self.holds.is_empty() && self.waits.is_empty()
    }

    /// Whether a wait may end without a change to any object.
    pub(crate) fn needs_another_look(&self) -> bool {
        self.is_under_way || self.holds.iter().any(|hold| hold.reason == Reason::PruneDeferred)
    }

    /// Changes when a person or a commit changes what is waited for, and not with a status.
    pub(crate) async fn outline(&self) -> Vec<Value> {
        let mut outline = Vec::new();
        for Watched { cluster, id, .. } in self.distinct_watched() {
            let live = cluster.find(id).await.ok().flatten().unwrap_or_default();
            let fields = ["uid", "generation", "annotations", "deletionTimestamp"];
            outline.extend(fields.map(|field| live["metadata"][field].clone()));
        }
        outline
    }

    fn distinct_watched(&self) -> Vec<&Watched> {
        let mut seen = HashSet::new();
        self.watched.iter().filter(|it| seen.insert(it.id.identity())).collect()
    }

    pub(crate) fn add(&mut self, other: Self) {
        self.holds.extend(other.holds);
        self.waits.extend(other.waits);
        self.watched.extend(other.watched);
        self.at_stake.extend(other.at_stake);
        self.is_under_way |= other.is_under_way;
    }

    /// For an owner that cannot go on without these deletions.
    pub(crate) fn obstacle(&self, owner: &Owner) -> Option<Obstacle> {
        let held = self.reason().map(|reason| Obstacle {
            reason: reason.name(),
            message: self.message(owner, &Redactor::default()),
            outlook: Outlook::Expected,
        });
        held.or_else(|| self.waits.first().cloned().map(Obstacle::expected))
    }

    /// Sets or removes the condition. Returns its reason and message if they are news.
    pub(crate) fn report(
        &self,
        owner: &Owner,
        redactor: &Redactor,
        mut conditions: Conditions<'_>,
    ) -> Option<(&'static str, String)> {
        let Some(reason) = self.reason().map(Reason::name) else {
            conditions.remove(Kind::Held);
            return None;
        };
        let message = self.message(owner, redactor);
        conditions
            .set(Kind::Held, ConditionStatus::True, reason, &message)
            .then_some((reason, message))
    }

    fn reason(&self) -> Option<Reason> {
        self.holds.iter().map(|hold| hold.reason).min()
    }

    fn tokens(&self) -> BTreeSet<&Token> {
        self.holds.iter().flat_map(|hold| &hold.tokens).collect()
    }

    /// One token is its own digest.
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
            format!("{AFTER_LIST}`pawl approve {}`{BEFORE_DIGEST}{digest})", owner.as_arguments())
        });
        format!("{BEFORE_LIST}{}{}", parts.join("; "), way_out.unwrap_or_default())
    }

    /// Arranges for the owner's next pass to come when any of this may have changed.
    pub(crate) async fn follow(
        &self,
        owner: &Owner,
        home: &Cluster,
        interests: &mut Interests,
    ) -> Result<(), Error> {
        self.update_approvals(owner, home).await?;
        let own = owner.id();
        for watched in self.distinct_watched() {
            // Its own status would wake it.
            if watched.id.identity() != own.identity() {
                watched.follow(interests).await?;
            }
        }
        Ok(())
    }

    /// The change of the annotation brings the pass that acts on it.
    async fn update_approvals(&self, owner: &Owner, home: &Cluster) -> Result<(), Error> {
        let Some(present) = owner.annotation(APPROVED) else { return Ok(()) };
        let approved = match self.digest() {
            Some(digest) if Approvals::of(owner).cover(&digest) => {
                let earlier = present.split(',').map(str::trim).filter(|it| *it != digest.0);
                let tokens = self.tokens().into_iter().map(|it| it.0.as_str());
                json!(earlier.chain(tokens).collect::<Vec<_>>().join(","))
            }
            // An approval that was not needed after all must not cover some later commit.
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
    pub(super) fn new(cluster: &Cluster, id: &ObjectId, live: &Value) -> Self {
        let version = live["metadata"]["resourceVersion"].as_str().map(str::to_owned);
        Self { cluster: cluster.clone(), id: id.clone(), version }
    }

    async fn follow(&self, interests: &mut Interests) -> Result<(), Error> {
        let Self { cluster, id, version } = self;
        let Some(resource) = cluster.resource_in_any_version(id).await? else { return Ok(()) };
        let mut task = None;
        interests.add(|waker| cluster.subscribe(&resource, id.key(), task.insert(waker.clone())));
        // It may have changed between the judgement and the subscription.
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

/// Has the task woken when an object is no longer as it was read.
pub(crate) async fn wake_on_change(
    cluster: &Cluster,
    (id, live): (&ObjectId, &Value),
    interests: &mut Interests,
) -> Result<(), Error> {
    Watched::new(cluster, id, live).follow(interests).await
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

/// What `pawl approve` must add to the annotation. `None` if no approval releases the hold.
pub(crate) fn digest_in(held: &Condition) -> Option<&str> {
    held.message.rsplit_once(BEFORE_DIGEST)?.1.strip_suffix(')')
}

/// One sentence for each object that the condition names.
pub(crate) fn lines_in(held: &Condition) -> impl Iterator<Item = &str> {
    let list = held.message.strip_prefix(BEFORE_LIST).unwrap_or(&held.message);
    list.rsplit_once(AFTER_LIST).map_or(list, |(list, _)| list).split("; ")
}

/// A message of Ready, with the hold that it would otherwise hide.
pub(crate) fn with_note(message: &str, conditions: &[Condition]) -> String {
    match Kind::Held.find(conditions) {
        Some(held) => format!("{message}. Held ({}): {}", held.reason, held.message),
        None => message.to_owned(),
    }
}

/// The hold, if it keeps the change itself from being made.
pub(crate) fn blocking(conditions: &[Condition]) -> Option<&Condition> {
    let ready = Kind::Ready.find_if(ConditionStatus::Unknown, conditions)?;
    Kind::Held.find(conditions).filter(|held| held.reason == ready.reason)
}
