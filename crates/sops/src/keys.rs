//! Gets a document's data key, with private keys or from key services.

use std::fmt;
use std::io::Read;
use std::sync::Arc;

use age::armor::ArmoredReader;
use age::{Decryptor, Identity};
use pgp::composed::{DecryptionOptions, Deserializable, Message, SignedSecretKey, TheRing};
use pgp::types::Password;

use crate::cipher::Cipher;
use crate::metadata::{Group, Metadata};
use crate::{AgeKeys, Error, ServiceKey};

/// A data key has 32 bytes, and a share of one has 33.
const LONGEST_KEY: u64 = 64;

/// Decrypts data keys that only a server can.
pub trait KeyServices: Send + Sync {
    /// The error goes into a message, so it must hold no secret.
    fn unwrap(&self, key: &ServiceKey) -> Result<Vec<u8>, Box<dyn std::error::Error>>;
}

/// What a Kustomization can decrypt with.
#[derive(Default)]
pub struct Keys {
    age: Vec<AgeKeys>,
    ssh: Vec<age::ssh::Identity>,
    pgp: Vec<SignedSecretKey>,
    /// Why entries of the Secret cannot be used. It is told only if no other key fits.
    remarks: Vec<String>,
    services: Option<Arc<dyn KeyServices>>,
}

impl fmt::Debug for Keys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Keys")
    }
}

impl Keys {
    /// Takes a Secret's entries: age identities or an SSH key from `*.agekey`, and OpenPGP keys from `*.asc`.
    pub fn from_secret<'a>(
        data: impl IntoIterator<Item = (&'a str, &'a [u8])>,
    ) -> Result<Self, Error> {
        let mut keys = Self::default();
        for (name, content) in data {
            let text = pawl_yaml::decode_armor(content).unwrap_or_default();
            match name.rsplit_once('.').map(|(_, it)| it.to_ascii_lowercase()).as_deref() {
                Some("agekey") if text.starts_with("-----BEGIN ") => keys.add_ssh(name, &text)?,
                Some("agekey") => keys.age.push(AgeKeys::in_file(name, content)?),
                Some("asc") => keys.add_pgp(name, &text),
                _ if name.starts_with("sops.") => {}
                _ => keys
                    .remarks
                    .push(format!("{name} is not used, as it is named neither *.agekey nor *.asc")),
            }
        }
        Ok(keys)
    }

    /// Without this, what only a key service can open gives [`Error::needs_service`].
    pub fn with_services(self, services: Option<Arc<dyn KeyServices>>) -> Self {
        Self { services, ..self }
    }

    fn add_ssh(&mut self, name: &str, text: &str) -> Result<(), Error> {
        match age::ssh::Identity::from_buffer(text.as_bytes(), None) {
            Ok(key @ age::ssh::Identity::Unencrypted(_)) => self.ssh.push(key),
            _ => return Err(Error::SshKey(name.to_owned())),
        }
        Ok(())
    }

    fn add_pgp(&mut self, name: &str, text: &str) {
        let blocks = text.match_indices("-----BEGIN PGP PRIVATE KEY").map(|(at, _)| &text[at..]);
        let keys = blocks.filter_map(|it| Some(SignedSecretKey::from_string_many(it).ok()?.0));
        let keys = Vec::from_iter(keys.flat_map(|it| it.map_while(Result::ok)));
        let is_locked = |key: &SignedSecretKey| {
            let parts = key.secret_subkeys.iter().map(|it| it.key.secret_params());
            parts.chain([key.primary_key.secret_params()]).all(|it| it.is_encrypted())
        };
        if keys.is_empty() {
            self.remarks.push(format!("{name} holds no armored OpenPGP private key"));
        } else if keys.iter().any(is_locked) {
            self.remarks.push(format!("the key in {name} has a passphrase, which must be removed"));
        }
        self.pgp.extend(keys);
    }

    pub(crate) fn unlock(&self, metadata: Metadata) -> Result<Cipher, Error> {
        let (groups, needed) = metadata.into_groups()?;
        let (mut parts, mut locked, mut tried) = (Vec::new(), Vec::new(), Vec::new());
        // No service is asked if the private keys are enough.
        for group in &groups {
            match self.open(group) {
                Some(part) => parts.push(part),
                None => locked.push(group),
            }
        }
        for group in &locked {
            if parts.len() < needed {
                parts.extend(self.ask(group, &mut tried));
            }
        }
        if parts.len() < needed {
            let has_service = locked.iter().any(|group| group.service_keys().next().is_some());
            let share = (groups.len() > 1)
                .then(|| format!("{} of the {needed} key groups that it needs open", parts.len()));
            let causes = share.into_iter().chain(tried).chain(self.remarks.iter().cloned());
            return Err(Error::Locked { causes: causes.collect(), has_service });
        }
        let key = if groups.len() > 1 { combine(parts) } else { parts.pop() };
        key.and_then(|key| Cipher::new(&key)).ok_or(Error::Shape("its data key is damaged"))
    }

    fn open(&self, group: &Group) -> Option<Vec<u8>> {
        let by_age = group.age.iter().flatten().find_map(|it| self.open_age(&it.armored()?));
        by_age.or_else(|| group.pgp.iter().flatten().find_map(|it| self.open_pgp(&it.armored()?)))
    }

    /// Adds to `tried` what has not opened the group.
    fn ask(&self, group: &Group, tried: &mut Vec<String>) -> Option<Vec<u8>> {
        let mut failures = Vec::new();
        for key in group.service_keys() {
            match self.services.as_ref().map(|it| it.unwrap(&key)) {
                Some(Ok(part)) => return Some(part),
                Some(Err(error)) => failures.push(format!("{key}: {error}")),
                None => failures.push(format!("{key} was not asked")),
            }
        }
        let owners = group.private_key_owners();
        tried.extend(
            (!owners.is_empty()).then(|| format!("it is encrypted for {}", owners.join(", "))),
        );
        tried.extend(failures);
        None
    }

    fn open_age(&self, armored: &str) -> Option<Vec<u8>> {
        let ssh = self.ssh.iter().map(|it| it as &dyn Identity);
        let decryptor = Decryptor::new_buffered(ArmoredReader::new(armored.as_bytes())).ok()?;
        read_key(decryptor.decrypt(self.age.iter().flat_map(AgeKeys::identities).chain(ssh)).ok()?)
    }

    fn open_pgp(&self, armored: &str) -> Option<Vec<u8>> {
        let (message, _) = Message::from_string(armored).ok().filter(|_| !self.pgp.is_empty())?;
        let none = Password::empty();
        let ring = TheRing {
            secret_keys: self.pgp.iter().collect(),
            key_passwords: vec![&none],
            // GnuPG 2.3 and later use a format of their own for keys that they made.
            decrypt_options: DecryptionOptions::new().enable_gnupg_aead(),
            ..TheRing::default()
        };
        read_key(message.decrypt_the_ring(ring, true).ok()?.0.decompress().ok()?)
    }
}

fn read_key(reader: impl Read) -> Option<Vec<u8>> {
    let mut key = Vec::new();
    reader.take(LONGEST_KEY).read_to_end(&mut key).ok().map(|_| key)
}

/// Shamir's scheme. SOPS puts each share's x coordinate last, and the library wants it first.
fn combine(mut shares: Vec<Vec<u8>>) -> Option<Vec<u8>> {
    shares.iter_mut().filter(|it| !it.is_empty()).for_each(|share| share.rotate_right(1));
    vsss_rs::Gf256::combine_bytes(shares).ok()
}
