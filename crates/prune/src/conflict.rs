//! Resolves conflicts after a rename.
//! If the old object still has a host or port that the new one needs, the old object is deleted first.

use pawl_base::{digest, retry};
use pawl_cluster::{
    Applied, ApplyOptions, Error, Goal, Object, ObjectId, Progress, WaitError, difference, items,
    text,
};
use pawl_controller::Slot;
use serde_json::Value;

use super::decide::{Cause, Verdict};
use super::listings::is_terminating;
use super::sweep::{Request, Sweep};

/// Set on an old object that was restored because deleting it did not help.
/// Holds a digest of that attempt, so that it is not repeated.
const RESTORED: &str = "pawl.dev/restored-after";

/// A new object, and the old objects that may be deleted to resolve a conflict with it.
pub struct Replacement<'a> {
    pub object: &'a Object,
    pub options: ApplyOptions,
    /// The objects that are due to be pruned.
    pub stale: &'a [ObjectId],
    pub preexisting: &'a [ObjectId],
    /// The token of the last reconcile request. A new one allows another attempt.
    pub request: Option<&'a str>,
}

/// Whether a rejected apply may be due to a conflict with another object.
pub fn is_conflict(error: &Error) -> bool {
    let Error::Refused(status) = error else { return false };
    let says = |words| status.message.contains(words);
    says("already allocated") || says("denied the request") || says("denied request")
}

impl Replacement<'_> {
    fn digest(&self) -> String {
        digest::of_json(&(self.object.body(), self.request))
    }
}

impl Sweep<'_> {
    /// Finds the stale object that the error names as the conflict, if that object may be deleted.
    pub async fn blocker(
        &mut self,
        replacement: &Replacement<'_>,
        refusal: &Error,
    ) -> Result<Option<(ObjectId, Value)>, Error> {
        let Replacement { object, stale, preexisting, .. } = replacement;
        let (message, request) =
            (refusal.to_string(), Request { preexisting, ..Request::new(Cause::Consequence) });
        let may_be_blamed = |old: &&ObjectId| {
            old.group_kind() == object.id.group_kind()
                && (old.kind == "Service" || names(&message, old, &object.id))
        };
        for id in stale.iter().filter(|_| is_conflict(refusal)).filter(may_be_blamed) {
            let Some(judged) = self.judge_by_id(id, &request).await? else { continue };
            let is_blamed = match message.contains("already allocated") {
                true => allocated(&judged.live).iter().any(|it| has_word(&message, it)),
                false => names(&message, id, &object.id),
            };
            let was_tried =
                judged.live["metadata"]["annotations"][RESTORED] == replacement.digest();
            // Never pick an object with stored data, which could not be restored if the apply still fails.
            if is_blamed
                && !was_tried
                && judged.verdict() == Verdict::Delete
                && judged.data.is_empty()
            {
                return Ok(Some((judged.id, judged.live)));
            }
        }
        Ok(None)
    }

    /// Deletes the stale objects that conflict with a rejected object, applies it again, and returns what was deleted.
    /// If it is still rejected, the deleted objects are restored.
    pub async fn replace(
        &mut self,
        replacement: &Replacement<'_>,
        refusal: Error,
        slot: &mut Slot,
    ) -> Result<(Applied, Vec<ObjectId>), WaitError> {
        let mut removed = Vec::new();
        let result = self.clear_the_way(replacement, refusal, &mut removed, slot).await;
        if result.is_err() {
            for (id, live) in &removed {
                let Ok(mut old) = Object::new(difference::without_server_fields(live)) else {
                    continue;
                };
                old.set_annotation(RESTORED, &replacement.digest());
                if let Err(error) = self.cluster.apply(&old, ApplyOptions::default()).await {
                    let new = &replacement.object.id;
                    return Err(WaitError::Failed(format!(
                        "{id} made way for {new} in vain, and cannot be made again: {error}"
                    )));
                }
            }
        }
        Ok((result?, removed.into_iter().map(|(id, _)| id).collect()))
    }

    async fn clear_the_way(
        &mut self,
        replacement: &Replacement<'_>,
        mut refusal: Error,
        removed: &mut Vec<(ObjectId, Value)>,
        slot: &mut Slot,
    ) -> Result<Applied, WaitError> {
        while let Some((id, live)) = self.blocker(replacement, &refusal).await? {
            if removed.iter().any(|(other, _)| other.identity() == id.identity()) {
                break;
            }
            if !is_terminating(&live) {
                let uid = live["metadata"]["uid"].as_str();
                self.cluster.delete(&id, uid, Default::default()).await?;
            }
            removed.push((id.clone(), live.clone()));
            let (timeout, progress) = (self.scope.owner.timeout(), Progress::default());
            slot.idle(self.cluster.wait_for(Goal::Gone, vec![(id, live)], timeout, &progress))
                .await?;
            // Retry, since an admission webhook sees the deletion only a moment later.
            let apply = || self.cluster.apply(replacement.object, replacement.options);
            match retry::briefly(is_conflict, apply).await {
                Ok(applied) => return Ok(applied),
                Err(error) => refusal = error,
            }
        }
        Err(refusal.into())
    }
}

/// Whether the message names `old`. It also quotes `new`'s name and namespace, so a match on those does not count.
fn names(message: &str, old: &ObjectId, new: &ObjectId) -> bool {
    let is_distinct = old.name != new.name && old.name != new.namespace;
    has_word(message, &format!("{}/{}", old.namespace, old.name))
        || (is_distinct && has_word(message, &old.name))
}

/// The node ports and addresses of a Service.
fn allocated(service: &Value) -> Vec<String> {
    let spec = &service["spec"];
    let ports = items(&spec["ports"])
        .iter()
        .map(|it| &it["nodePort"])
        .chain([&spec["healthCheckNodePort"]]);
    let ports = ports.filter_map(Value::as_u64).map(|port| port.to_string());
    ports.chain(items(&spec["clusterIPs"]).iter().map(|it| text(it).to_owned())).collect()
}

fn has_word(message: &str, word: &str) -> bool {
    let is_inside = |c: char| c.is_ascii_alphanumeric() || c == '-';
    message.match_indices(word).any(|(at, _)| {
        let (before, after) = (&message[..at], &message[at + word.len()..]);
        // A dot may end the sentence, or join the parts of a host or an address.
        !before.ends_with(|c| is_inside(c) || c == '.')
            && !after.strip_prefix('.').unwrap_or(after).starts_with(is_inside)
    })
}

#[cfg(test)]
mod tests {
    use pawl_api::Key;

    use super::*;

    #[test]
    fn only_a_whole_name_counts() {
        let id = |name| ObjectId::new("networking.k8s.io/v1", "Ingress", Key::new("shop", name));
        for (message, old, expected) in [
            ("host is already defined in ingress shop/web", "web", true),
            ("the host belongs to Ingress web.", "web", true),
            ("the host belongs to Ingress \"web\"", "web", true),
            ("Ingress web-2 has no class", "web", false),
            ("the host web.example.com is not allowed", "web", false),
            ("no Ingress is allowed in shop", "shop", false),
            ("the host belongs to shop/shop", "shop", true),
        ] {
            assert_eq!(names(message, &id(old), &id("web-2")), expected, "{message}");
        }
    }
}
