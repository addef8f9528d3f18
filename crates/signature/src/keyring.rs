//! The OpenPGP and SSH keys that may sign commits and tags.

use jiff::Timestamp;
use ssh_key::{HashAlg, PublicKey, SshSig};

use crate::openpgp::Certificates;
use crate::{Refusal, Unusable, Verifier, has_suffix};

/// SSH signatures name their purpose, so that one made for a file cannot pass as a commit's.
pub(crate) const SSH_NAMESPACE: &str = "git";

/// Trusted public keys.
#[derive(Default)]
pub struct Keyring {
    pub(crate) openpgp: Certificates,
    ssh: Vec<PublicKey>,
    /// The entries that hold no key. They do no harm, but may be why a signer is not known.
    unreadable: Vec<String>,
}

/// Content, and the armored signature that came with it.
pub struct Detached<'a> {
    /// Exactly what was signed.
    pub content: &'a [u8],
    /// In OpenPGP's or SSH's format.
    pub signature: &'a [u8],
}

impl Keyring {
    /// Reads a Secret's entries: SSH keys from those named `*.sshpub`, and OpenPGP keys from all others.
    pub fn from_secret<'a>(
        entries: impl IntoIterator<Item = (&'a str, &'a [u8])>,
    ) -> Result<Self, Unusable> {
        let (mut keyring, mut has_keys) = (Self::default(), false);
        for (name, content) in entries {
            let is_read = match has_suffix(name, ".sshpub") {
                true => keyring.add_ssh(content),
                false => keyring.openpgp.add(content),
            };
            has_keys |= is_read;
            keyring.unreadable.extend((!is_read).then(|| name.to_owned()));
        }
        let none = || Unusable("has no OpenPGP public key, and no SSH key named *.sshpub".into());
        has_keys.then_some(keyring).ok_or_else(none)
    }

    fn add_ssh(&mut self, content: &[u8]) -> bool {
        let (text, before) = (pawl_yaml::decode_text(content).unwrap_or_default(), self.ssh.len());
        for line in text.lines().filter(|line| !line.trim_start().starts_with('#')) {
            // Options or principals may come before the key, as in authorized_keys and allowed_signers.
            let words = Vec::from_iter(line.split_whitespace());
            self.ssh.extend(
                words.windows(2).find_map(|it| PublicKey::from_openssh(&it.join(" ")).ok()),
            );
        }
        self.ssh.len() > before
    }

    fn verify_ssh(&self, content: &[u8], signature: &[u8]) -> Result<String, Refusal> {
        let signature = SshSig::from_pem(signature.trim_ascii()).map_err(Refusal::invalid)?;
        let signer = format!("the key {}", signature.public_key().fingerprint(HashAlg::Sha256));
        match self.ssh.iter().find(|key| key.key_data() == signature.public_key()) {
            None => Err(Refusal::OtherSigner(signer)),
            Some(key) => match key.verify(SSH_NAMESPACE, content, &signature) {
                Ok(()) => Ok(signer),
                Err(_) => Err(Refusal::OtherContent),
            },
        }
    }

    pub(crate) fn explain(&self, refusal: Refusal) -> Refusal {
        let Refusal::OtherSigner(signer) = refusal else { return refusal };
        let hint = match &self.unreadable[..] {
            [] => String::new(),
            names => format!(" (no key could be read from {})", names.join(", ")),
        };
        Refusal::OtherSigner(format!("another key: {signer} is not trusted{hint}"))
    }
}

impl Verifier for Keyring {
    type Signed<'a> = Detached<'a>;

    fn verify(&self, signed: Detached<'_>, now: Timestamp) -> Result<String, Refusal> {
        let verdict = match signed.signature {
            it if it.starts_with(b"-----BEGIN SSH ") => self.verify_ssh(signed.content, it),
            it if it.starts_with(b"-----BEGIN PGP ") => {
                self.openpgp.verify_detached(signed.content, it, now)
            }
            _ => Err(Refusal::invalid("it is neither OpenPGP's nor SSH's")),
        };
        verdict.map_err(|refusal| self.explain(refusal))
    }
}
