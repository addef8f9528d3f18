//! Age identities.

use std::fmt;

use age::{Identity, Recipient};

use crate::Error;

/// Age identities: X25519 and post-quantum ones.
pub struct AgeKeys(Vec<Key>);

struct Key {
    identity: Box<dyn Identity + Send + Sync>,
    recipient: Box<dyn Recipient + Send + Sync>,
    /// The recipient, as `age-keygen -y` prints it.
    public: String,
}

impl fmt::Debug for AgeKeys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "AgeKeys({})", self.0.len())
    }
}

impl AgeKeys {
    /// Takes the entries named `*.agekey` of a Secret's data, as `age-keygen` writes them. There
    /// must be at least one identity.
    pub fn from_secret<'a>(
        data: impl IntoIterator<Item = (&'a str, &'a [u8])>,
    ) -> Result<Self, Error> {
        let (mut identities, mut names) = (Vec::new(), Vec::new());
        for (name, content) in data {
            names.push(name.to_owned());
            if name.ends_with(".agekey") {
                identities.extend(Self::in_file(name, content)?.0);
            }
        }
        if identities.is_empty() { Err(Error::NoIdentity(names)) } else { Ok(Self(identities)) }
    }

    pub(crate) fn in_file(name: &str, content: &[u8]) -> Result<Self, Error> {
        let text =
            pawl_yaml::decode_text(content).unwrap_or_else(|_| String::from_utf8_lossy(content));
        let lines = text.lines().map(str::trim).enumerate();
        let keys = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')).map(
            |(index, line)| {
                Key::parse(line)
                    .ok_or_else(|| Error::Identity { file: name.to_owned(), line: index + 1 })
            },
        );
        keys.collect::<Result<_, _>>().map(Self)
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
