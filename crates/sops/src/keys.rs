//! Age identities, and getting a document's data key with them.

use std::fmt;
use std::io::Read;

use age::armor::ArmoredReader;
use age::{Decryptor, Identity};

use crate::Error;
use crate::cipher::Cipher;
use crate::tree::Tree;

const OTHER_KINDS: [&str; 6] = ["pgp", "kms", "gcp_kms", "hckms", "azure_kv", "hc_vault"];

/// Age identities: X25519 and post-quantum ones.
pub struct Keys(Vec<Box<dyn Identity + Send + Sync>>);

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
                    identities.push(identity(line).ok_or_else(invalid)?);
                }
            }
        }
        if identities.is_empty() { Err(Error::NoIdentity(names)) } else { Ok(Self(identities)) }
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
        let mut reader =
            decryptor.decrypt(self.0.iter().map(|it| it.as_ref() as &dyn Identity)).ok()?;
        let mut key = Vec::new();
        reader.read_to_end(&mut key).ok()?;
        Cipher::new(&key)
    }
}

fn identity(line: &str) -> Option<Box<dyn Identity + Send + Sync>> {
    match line.parse::<age::x25519::Identity>() {
        Ok(identity) => Some(Box::new(identity)),
        Err(_) => Some(Box::new(line.parse::<age::pq::Identity>().ok()?)),
    }
}
