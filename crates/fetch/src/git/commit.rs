//! Writes a commit object.

use jiff::Timestamp;
use pawl_api::Key;
use pawl_api::image::{SigningKeyRef, SigningKeyType};
use pawl_base::{ReconcileError, blocking, digest};
use pawl_signature::SigningKey;

use super::object::{self, Id, Kind};
use super::{FAILED, ssh};
use crate::Fetcher;

pub(super) const SEAL: &str = "pawl-seal";
const INVALID: &str = "InvalidSourceConfiguration";

/// A new tree on top of a commit, with the objects that the server lacks.
pub struct Draft {
    pub(super) parent: Id,
    pub(super) tree: Id,
    pub(super) objects: Vec<(Kind, Vec<u8>)>,
}

/// What a commit says besides its tree and its parent.
pub struct Commit<'a> {
    pub name: &'a str,
    pub email: &'a str,
    pub message: &'a str,
    /// In a Secret beside `owner`.
    pub signing_key: Option<&'a SigningKeyRef>,
    pub owner: &'a Key,
    /// Seals the commit with one word, which [`Snapshot::note`](super::Snapshot::note) gives back.
    pub note: Option<&'a str>,
}

/// It covers the tree and the parent, so amending or rebasing a commit breaks its seal.
pub(super) fn seal(owner: &Key, tree: Id, parent: Id) -> String {
    digest::of(format!("{owner} {tree} {parent}").as_bytes())
}

impl Commit<'_> {
    /// Adds the commit to the draft's objects, and returns its ID.
    pub(super) async fn add_to(
        &self,
        draft: &mut Draft,
        fetcher: &Fetcher,
    ) -> Result<Id, ReconcileError> {
        let Self { name, email, owner, .. } = self;
        if [name, email].iter().any(|it| it.contains(['<', '>']) || it.contains(char::is_control)) {
            let message = "the author's name and email may have no angle bracket and no line break";
            return Err(ReconcileError::stalled(INVALID, message));
        }
        let (Draft { tree, parent, .. }, now) = (&*draft, Timestamp::now());
        let person = format!("{name} <{email}> {} +0000", now.as_second());
        let mut head =
            format!("tree {tree}\nparent {parent}\nauthor {person}\ncommitter {person}\n");
        head.extend(
            self.note.map(|note| format!("{SEAL} {} {note}\n", seal(owner, *tree, *parent))),
        );
        let body = format!("\n{}\n", self.message.replace('\0', "").trim());
        if let Some(key) = self.signing_key {
            let signature = sign(fetcher, owner, key, format!("{head}{body}")).await?;
            head += &format!("gpgsig {}\n", signature.trim_end().replace('\n', "\n "));
        }
        let content = (head + &body).into_bytes();
        let id = object::id_of(Kind::Commit, &content);
        draft.objects.push((Kind::Commit, content));
        id.map_err(|error| ReconcileError::transient(FAILED, error))
    }
}

async fn sign(
    fetcher: &Fetcher,
    owner: &Key,
    key: &SigningKeyRef,
    content: String,
) -> Result<String, ReconcileError> {
    let secret = fetcher.secret(owner, Some(&key.secret_ref)).await?.unwrap_or_default();
    let key = match key.kind.unwrap_or_default() {
        SigningKeyType::Ssh => Ok(SigningKey::Ssh(ssh::identity(&secret).await?.into())),
        SigningKeyType::Gpg => {
            let armored =
                secret.get("git.asc").ok_or_else(|| secret.fault("has no key git.asc"))?;
            SigningKey::openpgp(armored, secret.text("passphrase").unwrap_or_default())
        }
    };
    let signed = blocking(move || key?.sign(content.as_bytes(), Timestamp::now())).await;
    signed.map_err(|why| secret.fault(&why.to_string()))
}
