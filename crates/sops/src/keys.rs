//! Age identities, and getting a document's data key with them.

use std::fmt;
use std::io::Read;

use age::armor::ArmoredReader;
use age::{Decryptor, Identity, Recipient};

use crate::Error;
use crate::cipher::Cipher;
use crate::tree::Tree;

const OTHER_KINDS: [&str; 6] = ["pgp", "kms", "gcp_kms", "hckms", "azure_kv", "hc_vault"];

/// Age identities: X25519 and post-quantum ones.
pub struct Keys(Vec<Key>);

struct Key {
    identity: Box<dyn Identity + Send + Sync>,
    recipient: Box<dyn Recipient + Send + Sync>,
    /// The recipient, as `age-keygen -y` prints it.
    public: String,
}

impl fmt::Debug for Keys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Keys({})", self.0.len())
    }
}

impl Keys {
    /// Takes the entries named `*.agekey` of a Secret's data, as `age-keygen` writes them. There
    /// must be at least one identity.
    pub fn from_secret<'a>(
        data: impl IntoIterator<Item = (&'a str, &'a [u8])>,
    ) -> Result<Self, Error> {
        let (mut identities, mut names) = (Vec::new(), Vec::new());
        for (name, content) in data {
            names.push(name.to_owned());
            if !name.ends_with(".agekey") {
                continue;
            }
            let text = String::from_utf8_lossy(content);
            for (index, line) in
                text.trim_start_matches('\u{FEFF}').lines().map(str::trim).enumerate()
            {
                if !line.is_empty() && !line.starts_with('#') {
                    let invalid = || Error::Identity { file: name.to_owned(), line: index + 1 };
                    identities.push(Key::parse(line).ok_or_else(invalid)?);
                }
            }
        }
        if identities.is_empty() { Err(Error::NoIdentity(names)) } else { Ok(Self(identities)) }
    }

    /// What to decrypt with.
    pub fn identities(&self) -> impl Iterator<Item = &dyn Identity> {
        self.0.iter().map(|key| key.identity.as_ref() as &dyn Identity)
    }

    /// Whom to encrypt for, each with its public key. That is all of them, or the post-quantum ones if
    /// there are any, since age lets no weaker key open the same file.
    pub fn recipients(&self) -> impl Iterator<Item = (&str, &dyn Recipient)> {
        let is_post_quantum = self.0.iter().any(Key::is_post_quantum);
        let keys = self.0.iter().filter(move |key| key.is_post_quantum() == is_post_quantum);
        keys.map(|key| (key.public.as_str(), key.recipient.as_ref() as &dyn Recipient))
    }

    pub(crate) fn unlock(&self, metadata: &Tree) -> Result<Cipher, Error> {
        let group = match metadata.get("key_groups").items() {
            [] => metadata,
            [group] => group,
            _ => return Err(Error::Unsupported("a key that is split among key_groups".to_owned())),
        };
        let entries = group.get("age").items();
        if let Some(cipher) = entries.iter().find_map(|entry| self.open(entry.get("enc").text())) {
            return Ok(cipher);
        }
        let others = OTHER_KINDS.into_iter().filter(|kind| !group.get(kind).items().is_empty());
        let others = others.collect::<Vec<_>>().join(" or ");
        // A post-quantum recipient is two thousand characters long.
        let recipients = entries.iter().map(|it| format!("{:.62}", it.get("recipient").text()));
        Err(match (entries.is_empty(), others.is_empty()) {
            (true, true) => Error::Shape("the sops field lists no key"),
            (true, false) => Error::Unsupported(format!("a key of the kind {others}")),
            (false, true) => Error::WrongKey(recipients.collect()),
            (false, false) => {
                Error::WrongKey(recipients.chain([format!("{others} (not supported)")]).collect())
            }
        })
    }

    fn open(&self, armored: &str) -> Option<Cipher> {
        let decryptor = Decryptor::new_buffered(ArmoredReader::new(armored.as_bytes())).ok()?;
        let mut reader = decryptor.decrypt(self.identities()).ok()?;
        let mut key = Vec::new();
        reader.read_to_end(&mut key).ok()?;
        Cipher::new(&key)
    }
}

impl Key {
    fn parse(line: &str) -> Option<Self> {
        match line.parse::<age::x25519::Identity>() {
            Ok(identity) => Some(Self::new(identity.to_public(), identity)),
            Err(_) => line.parse().ok().map(|it: age::pq::Identity| Self::new(it.to_public(), it)),
        }
    }

    fn new(
        recipient: impl Recipient + fmt::Display + Send + Sync + 'static,
        identity: impl Identity + Send + Sync + 'static,
    ) -> Self {
        let public = recipient.to_string();
        Self { identity: Box::new(identity), recipient: Box::new(recipient), public }
    }

    fn is_post_quantum(&self) -> bool {
        self.public.starts_with("age1pq1")
    }
}
