//! Encrypts a backup's objects for the user's age keys, and decrypts them. Without keys it does neither.

use std::collections::BTreeSet;
use std::io::{self, BufRead, Read, Write};

use age::stream::StreamWriter;
use age::{DecryptError, Decryptor, Encryptor};
use anyhow::{Context, Result, anyhow};
use aws_lc_rs::digest::{SHA256, digest};
use pawl_agent_protocol::settings::Keys;
use pawl_agent_protocol::{Entry, KeySet, Packing};
use pawl_api::etcd::Encryption;

use super::Damaged;

/// The length of an X25519 public key. A post-quantum one has two thousand characters.
const LONGEST_KEY: usize = 62;

pub(crate) enum Cipher {
    None,
    Age { secret: String, keys: pawl_sops::AgeKeys },
}

/// No key opens an object. The object may be intact, so a restore fails instead of skipping it as damaged.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct WrongKey(String);

enum Unopened {
    Key(WrongKey),
    Header(DecryptError),
}

pub(super) enum Encrypting<W> {
    No(W),
    Yes(StreamWriter<W>),
}

impl Cipher {
    pub(super) fn new(spec: Option<&Encryption>, entries: &Keys) -> Result<Self> {
        let Some(secret) = spec.map(|it| it.secret_ref.name.clone()) else { return Ok(Self::None) };
        let entries = entries.iter().map(|(name, text)| (name.as_str(), text.as_bytes()));
        let keys = pawl_sops::AgeKeys::from_secret(entries)
            .with_context(|| format!("cannot use Secret {secret} for encryption"))?;
        Ok(Self::Age { secret, keys })
    }

    fn public_keys(&self) -> BTreeSet<&str> {
        match self {
            Self::None => BTreeSet::new(),
            Self::Age { keys, .. } => keys.recipients().map(|(public, _)| public).collect(),
        }
    }

    /// The public keys, shortened for display.
    pub(super) fn recipients(&self) -> Vec<String> {
        self.public_keys().iter().map(|key| format!("{key:.LONGEST_KEY$}")).collect()
    }

    /// The packing that new objects get.
    pub(super) fn packing(&self) -> Packing {
        let lines: String = self.public_keys().iter().flat_map(|key| [key, "\n"]).collect();
        match (self, digest(&SHA256, lines.as_bytes()).as_ref().first_chunk()) {
            (Self::Age { .. }, Some(hash)) => Packing::Encrypted(KeySet(u32::from_be_bytes(*hash))),
            _ => Packing::Compressed,
        }
    }

    pub(super) fn encrypt<W: Write>(&self, output: W) -> Result<Encrypting<W>> {
        let Self::Age { keys, .. } = self else { return Ok(Encrypting::No(output)) };
        let encryptor = Encryptor::with_recipients(keys.recipients().map(|(_, it)| it))?;
        Ok(Encrypting::Yes(encryptor.wrap_output(output)?))
    }

    /// The returned reader fails when it reaches bytes that have been altered.
    pub(super) fn decrypt<'a>(
        &self,
        entry: &Entry,
        input: impl BufRead + 'a,
    ) -> Result<Box<dyn Read + 'a>> {
        if entry.packing.key_set().is_none() {
            return Ok(Box::new(input));
        }
        self.open(&entry.to_string(), input).map_err(|refusal| match refusal {
            // If the object's name says that it was encrypted for these keys, a mismatch means a damaged header.
            Unopened::Key(wrong) if entry.packing != self.packing() => wrong.into(),
            Unopened::Key(_) => Damaged::because(entry, "its age header is wrong").into(),
            Unopened::Header(error) => {
                Damaged::because(entry, format!("its age header is wrong ({error})")).into()
            }
        })
    }

    /// Decrypts an age file whose name does not say which keys it was encrypted for.
    pub(super) fn decrypt_file<'a>(
        &self,
        name: &str,
        input: impl BufRead + 'a,
    ) -> Result<Box<dyn Read + 'a>> {
        self.open(name, input).map_err(|refusal| match refusal {
            Unopened::Key(wrong) => wrong.into(),
            Unopened::Header(error) => {
                anyhow!("{name} is damaged: its age header is wrong ({error})")
            }
        })
    }

    fn open<'a>(
        &self,
        name: &str,
        input: impl BufRead + 'a,
    ) -> Result<Box<dyn Read + 'a>, Unopened> {
        let Self::Age { secret, keys } = self else {
            return Err(Unopened::Key(WrongKey(format!(
                "{name} is encrypted; name a Secret with its age key in encryption.secretRef"
            ))));
        };
        match Decryptor::new_buffered(input).and_then(|it| it.decrypt(keys.identities())) {
            Ok(reader) => Ok(Box::new(reader)),
            Err(DecryptError::NoMatchingKeys) => Err(Unopened::Key(WrongKey(format!(
                "no age key in Secret {secret} ({}) opens {name}; add the key that it was written for",
                self.recipients().join(", ")
            )))),
            Err(error) => Err(Unopened::Header(error)),
        }
    }
}

impl<W: Write> Encrypting<W> {
    pub(super) fn finish(self) -> io::Result<W> {
        match self {
            Self::No(output) => Ok(output),
            Self::Yes(writer) => writer.finish(),
        }
    }
}

impl<W: Write> Write for Encrypting<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::No(output) => output.write(bytes),
            Self::Yes(writer) => writer.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        match self {
            Self::No(output) => output.flush(),
            Self::Yes(writer) => writer.flush(),
        }
    }
}

#[cfg(test)]
impl Cipher {
    pub(super) fn of(identities: &[&str]) -> Self {
        let keys =
            pawl_sops::AgeKeys::from_secret([("a.agekey", identities.join("\n").as_bytes())]);
        keys.map_or(Self::None, |keys| Self::Age { secret: "age".to_owned(), keys })
    }

    #[expect(deprecated, reason = "age-keygen makes this kind by default")]
    pub(super) fn new_identity() -> String {
        age::secrecy::ExposeSecret::expose_secret(&age::x25519::Identity::generate().to_string())
            .to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_of_the_keys_opens_an_object_and_the_lack_of_all_is_not_taken_for_damage() {
        let [a, b, c] = &[(); 3].map(|()| Cipher::new_identity());
        let both = Cipher::of(&[a, b]);
        assert_eq!(both.packing(), Cipher::of(&[b, a, b]).packing());
        assert_ne!(both.packing(), Cipher::of(&[a]).packing());
        let name = "0001-00c0ffee/full-0000000000000000001-20300102T030405.000Z.db";
        let entry = Entry { packing: both.packing(), ..Entry::parse(name, 0).unwrap() };
        let mut writer = both.encrypt(Vec::new()).unwrap();
        writer.write_all(b"text").unwrap();
        let stored = writer.finish().unwrap();
        let open = |keys: &[&str]| {
            anyhow::Ok(io::read_to_string(Cipher::of(keys).decrypt(&entry, &stored[..])?)?)
        };
        assert_eq!([open(&[a]).unwrap(), open(&[c, b]).unwrap()], ["text", "text"]);
        assert!(open(&[]).unwrap_err().is::<WrongKey>());
        let wrong = open(&[c]).unwrap_err();
        assert!(wrong.is::<WrongKey>() && !wrong.to_string().contains(c), "{wrong}");
    }

    #[test]
    fn encryption_without_a_key_is_an_error_and_never_plain_text() {
        assert!(Cipher::new(Some(&Encryption::default()), &Keys::new()).is_err());
    }
}
