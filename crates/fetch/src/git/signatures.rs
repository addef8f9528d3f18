//! The signatures of a commit and of its tag, read from the very pack that is checked out.

use gix_hash::Kind::Sha1;
use gix_object::{CommitRefIter, TagRef, TagRefIter};
use jiff::Timestamp;
use pawl_api::source::GitVerificationMode::{Tag, TagAndHead};
use pawl_base::{ReconcileError, without_stalling_others};
use pawl_signature::{Detached, Keyring, Refusal, Verifier};

use super::object::{Id, Kind};
use super::pack;
use super::reference::Choice;
use super::remote::{Download, failed};
use crate::policy::{BAD_COMMIT, BAD_MODE, BAD_TAG, judge};
use crate::{Fetcher, Policy, Signers};

impl Fetcher {
    /// Gives the download back if the policy accepts it.
    pub(super) async fn verify_git(
        &self,
        download: Download,
        (choice, namespace): (&Choice, &str),
        policy: &Policy,
    ) -> Result<(Download, Signers), ReconcileError> {
        let Some((keys, mode)) = &policy.git else { return Ok((download, Signers::new())) };
        let no_tag = || {
            ReconcileError::stalled(
                BAD_MODE,
                "spec.verify.mode asks for a tag's signature, but spec.ref names no tag",
            )
        };
        let tag = matches!(mode, Tag | TagAndHead)
            .then(|| choice.tag.as_ref().ok_or_else(no_tag))
            .transpose()?;
        // A lightweight tag has no object of its own.
        let (commit, annotated) =
            (choice.commit, tag.map(|it| it.1).filter(|id| *id != choice.commit));
        let read = self.memory.run_on(namespace, download, move |download, meter| {
            let mut read = |kind, id| {
                let object = download.pack.value.read(kind, id, meter)?;
                download.pack.value.forget();
                meter.charge(2 * object.len())?;
                Ok::<_, pack::Error>(object)
            };
            Ok::<_, pack::Error>((
                read(Kind::Commit, commit)?,
                annotated.map(|id| read(Kind::Tag, id)).transpose()?,
            ))
        });
        let (download, objects) = read.await?;
        let objects = objects.transpose().map_err(|error| failed(&download.url, error))?;
        let mut signers = Signers::new();
        if let Some((name, _)) = tag {
            let object = objects.1.as_ref().ok_or(Refusal::Unsigned);
            let verdict = object
                .and_then(|it| without_stalling_others(|| verify_tag(it, name, commit, keys)));
            signers.push(judge(BAD_TAG, format!("the tag {name:?}"), verdict)?);
        }
        if *mode != Tag {
            let verdict = without_stalling_others(|| verify_commit(&objects.0, keys));
            signers.push(judge(BAD_COMMIT, format!("the commit {commit}"), verdict)?);
        }
        Ok((download, signers))
    }
}

fn verify_commit(commit: &[u8], keys: &Keyring) -> Result<String, Refusal> {
    let found = CommitRefIter::signature(commit, Sha1).ok().flatten();
    let (signature, content) = found.ok_or(Refusal::Unsigned)?;
    keys.verify(
        Detached { content: &content.to_bstring(), signature: &signature },
        Timestamp::now(),
    )
}

/// The tag's name and commit come from the server's listing, which nobody has signed, so the tag object must agree.
fn verify_tag(tag: &[u8], name: &str, commit: Id, keys: &Keyring) -> Result<String, Refusal> {
    let (signature, content) = TagRefIter::signature(tag).ok_or(Refusal::Unsigned)?;
    let content = content.to_bstring();
    let signer =
        keys.verify(Detached { content: &content, signature: signature.data }, Timestamp::now())?;
    let agrees =
        TagRef::from_bytes(&content, Sha1).is_ok_and(|it| it.name == name && it.target() == commit);
    agrees.then_some(signer).ok_or(Refusal::OtherContent)
}
