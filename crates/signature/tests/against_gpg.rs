//! Keys and signatures are made by the real gpg and ssh-keygen, which must be on PATH.

#![cfg(test)]

use std::process::Command;

use jiff::{Timestamp, ToSpan};
use pawl_signature::{Detached, Keyring, Refusal, Verifier};
use proptest::prelude::*;
use tempfile::TempDir;

const CONTENT: &[u8] = b"tree 1\n\nmessage\n";

struct Home(TempDir);

impl Home {
    /// Runs `script`, in which `new ALGORITHM USAGE LIFETIME` makes a key and sets `$key`, and `sign` signs with it.
    fn after(script: &str) -> Self {
        let home = TempDir::new().unwrap();
        std::fs::write(home.path().join("content"), CONTENT).unwrap();
        let script = format!(
            "trap 'gpgconf --kill all' EXIT
             gpg() {{ command gpg --batch --yes --pinentry-mode loopback --passphrase '' \"$@\"; }}
             new() {{ gpg --quick-generate-key a@pawl.test \"$@\"; key=$(gpg --with-colons --fingerprint | grep -m1 ^fpr | cut -d: -f10); }}
             sign() {{ gpg \"$@\" --armor --detach-sign -o content.sig content; gpg --armor --export >key; }}
             {script}"
        );
        let output = Command::new("bash")
            .args(["-ec", &script])
            .current_dir(&home)
            .env("GNUPGHOME", home.path())
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Self(home)
    }

    fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.0.path().join(name)).unwrap()
    }

    fn verdict(&self, entry: &str, key: &[u8], hours_later: i64) -> Result<String, Refusal> {
        let signed = Detached { content: CONTENT, signature: &self.read("content.sig") };
        Keyring::from_secret([(entry, key)])
            .unwrap()
            .verify(signed, Timestamp::now() + hours_later.hours())
    }
}

#[test]
fn a_key_or_subkey_signs_only_until_it_expires_or_is_revoked() {
    let subkey = "new ed25519 cert never; gpg --quick-add-key $key";
    let revoke = "sed 's/^:-/-/' openpgp-revocs.d/*.rev | gpg --import";
    let revoke_subkey =
        r"printf 'key 1\nrevkey\ny\n0\n\ny\nsave\n' | gpg --command-fd 0 --edit-key $key";
    let add_revoker = r"gpg --quick-generate-key b@pawl.test; printf 'addrevoker\nb@pawl.test\ny\nsave\n' | gpg --command-fd 0 --edit-key $key";
    for (script, hours_later, refusal) in [
        ("new rsa2048 sign never; sign".to_owned(), 0, None),
        ("new nistp384 sign never; sign".to_owned(), 0, None),
        ("new ed25519 sign 1d; sign".to_owned(), 23, None),
        ("new ed25519 sign 1d; sign".to_owned(), 25, Some("has expired")),
        ("new ed25519 sign never; sign --default-sig-expire 1d".to_owned(), 25, Some("it has expired")),
        ("new rsa2048 sign never; sign --digest-algo SHA1".to_owned(), 0, Some("can be forged")),
        (format!("{subkey} ed25519 sign 1d; sign"), 0, None),
        (format!("{subkey} ed25519 sign 1d; sign"), 25, Some("has expired")),
        (format!("{subkey} ed25519 sign never; sign; {revoke_subkey}; gpg --armor --export >key"), 0, Some("is revoked")),
        // As GitHub signs: its file has two keys, and its signatures end with an empty line.
        ("gpg --quick-generate-key b@pawl.test; new rsa2048 sign never; sign -u a@pawl.test; echo >>content.sig".to_owned(), 0, None),
        (format!("new ed25519 sign never; sign; sleep 1; {add_revoker}; gpg --armor --export >key"), 0, None),
        // The export from before the revocation stays in the file.
        (format!("new ed25519 sign never; sign; {revoke}; gpg --armor --export >>key"), 0, Some("is revoked")),
        ("new ed25519 sign 1d; sign; sleep 1; gpg --quick-set-expire $key 3d; gpg --armor --export >>key".to_owned(), 25, None),
    ] {
        let home = Home::after(&script);
        let verdict = home.verdict("a.asc", &home.read("key"), hours_later).map_err(|it| it.to_string());
        assert_eq!(verdict.is_ok(), refusal.is_none(), "{script}: {verdict:?}");
        assert!(verdict.err().zip(refusal).is_none_or(|(said, words)| said.ends_with(words)), "{script}");
    }
}

#[test]
fn ssh_signatures_count_only_if_they_were_made_for_git() {
    for (kind, purpose) in
        [("ed25519", "git"), ("ecdsa", "git"), ("rsa -b 2048", "git"), ("ed25519", "file")]
    {
        let home = Home::after(&format!(
            "ssh-keygen -qt {kind} -N '' -f id; ssh-keygen -Y sign -n {purpose} -f id content"
        ));
        for before in ["", "a@pawl.test ", "a@pawl.test namespaces=\"git\" "] {
            let line = [before.as_bytes(), &home.read("id.pub")].concat();
            assert_eq!(home.verdict("a.sshpub", &line, 0).is_ok(), purpose == "git", "{kind}");
        }
    }
}

#[test]
fn keys_are_read_as_users_save_them_and_damage_never_makes_other_content_pass() {
    let openpgp = Home::after("new ed25519 sign never; sign");
    let ssh = Home::after(
        "ssh-keygen -qt ed25519 -N '' -f id; ssh-keygen -Y sign -n git -f id content; mv id.pub key",
    );
    for (home, entry) in [(&openpgp, "A.ASC"), (&ssh, "A.SSHPUB")] {
        let (key, signature) = (home.read("key"), home.read("content.sig"));
        let saved =
            format!("\u{FEFF}# a note\r\n{}", String::from_utf8_lossy(&key).replace('\n', " \r\n"));
        assert_eq!(
            home.verdict(entry, saved.as_bytes(), 0).ok(),
            Some(home.verdict(entry, &key, 0).unwrap())
        );
        let keyring = Keyring::from_secret([(entry, &key[..])]).unwrap();
        proptest!(ProptestConfig::with_cases(64), |(at: [prop::sample::Index; 2], flip in 1..=255_u8, byte in 32..127_u8)| {
            let (mut content, mut signature) = (CONTENT.to_vec(), signature.clone());
            *at[0].get_mut(&mut content) ^= flip;
            *at[1].get_mut(&mut signature) = byte;
            let signed = Detached { content: &content, signature: &signature };
            prop_assert!(keyring.verify(signed, Timestamp::now()).is_err());
        });
    }
    let misnamed = [("a.asc", openpgp.read("key")), ("id.pub", ssh.read("key"))];
    let keyring = Keyring::from_secret(misnamed.iter().map(|(name, it)| (*name, &it[..]))).unwrap();
    let refusal = keyring.verify(
        Detached { content: CONTENT, signature: &ssh.read("content.sig") },
        Timestamp::now(),
    );
    assert!(refusal.unwrap_err().to_string().ends_with("(no key could be read from id.pub)"));
}
