//! Files are encrypted by the real sops, with keys from the real age-keygen. They, gpg and ssh-keygen must be on PATH.

#![cfg(test)]

use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use pawl_sops::{AgeKeys, Keys, is_encrypted_secret};
use serde_json::{Value, json};
use tempfile::TempDir;

const SECRET: &str = "apiVersion: v1
kind: Secret
metadata:
  name: a
stringData:
  password: hunter2
  blank: ''
";

const ONLY_DATA: &[&str] = &["--encrypted-regex", "^(data|stringData)$"];

const YAML: &str = "# top
text: hunter2
types: [1, -2.5, true, null, '', 'yes', '1', 2021-03-04T05:06:07Z, [], {}, 'a: b', é]
on_unencrypted: {plain: 1, word: no}
nested:
  # inner
  lines: |
    one
      two

    three
  list:
    # first
    - a: {b: [[c, d]]}
      e: \"f\\ng\"
    - \"h\\ni\\n\\n\"
  indented: \"  a\\nb\"
---
second: '<&>'
";

const INI: &str = r#"; first
top = hunter2
# about the section
; and more
[one]
; about the key
a_long_key = two words
b = `with # and ;`
empty =
lines = """one
two"""
spaced = " a "
`k=v` = é
plain_unencrypted = """x
y"""
mark_unencrypted = `a;b`

[empty]
[two.nested]
url: https://a.test/?a=b
"#;

struct Owner {
    folder: TempDir,
    identity: String,
    recipient: String,
}

impl Owner {
    fn new(options: &[&str]) -> Self {
        let identity = String::from_utf8(run(Command::new("age-keygen").args(options))).unwrap();
        let recipient =
            identity.lines().find_map(|it| it.strip_prefix("# public key: ")).unwrap().to_owned();
        Self { folder: tempfile::tempdir().unwrap(), identity, recipient }
    }

    fn keys(&self) -> Keys {
        Keys::from_secret([("a.agekey", self.identity.as_bytes())]).unwrap()
    }

    fn sops(&self, options: &[&str], name: &str, content: &[u8]) -> Vec<u8> {
        std::fs::write(self.folder.path().join(name), content).unwrap();
        let mut sops = Command::new("sops");
        run(sops
            .args(options)
            .arg(name)
            .current_dir(&self.folder)
            .env("SOPS_AGE_KEY", &self.identity))
    }

    fn encrypt(&self, options: &[&str], name: &str, content: impl AsRef<[u8]>) -> Vec<u8> {
        self.sops(
            &[&["--encrypt", "--age", &self.recipient], options].concat(),
            name,
            content.as_ref(),
        )
    }

    fn secret(&self) -> Value {
        yaml(self.encrypt(ONLY_DATA, "a.yaml", SECRET))
    }
}

fn run(command: &mut Command) -> Vec<u8> {
    let output = command.output().expect("the tool on PATH: use `make test`");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

fn yaml(text: impl AsRef<[u8]>) -> Value {
    pawl_yaml::to_json(text.as_ref()).unwrap()
}

fn decrypted(keys: &Keys, mut object: Value) -> Result<Value, String> {
    keys.decrypt_object(&mut object).map(|()| object).map_err(|error| error.to_string())
}

#[test]
fn files_come_out_byte_for_byte_as_from_sops() {
    let owner = Owner::new(&[]);
    let json = br#"{"z": "<\u00e9\/>", "a": [1, 1.5, true, null, {}, [], {"b": ""}]}"#;
    for (name, content) in [
        ("a.yaml", YAML.as_bytes()),
        ("a.json", json),
        ("a.env", b"# note\nB=one\\ntwo\nA=\"a=b\"\nEMPTY=\nC_unencrypted=1\n"),
        ("a.ini", INI.as_bytes()),
        ("b.ini", b"[a]\nb = c\n"),
        ("a.bin", b"\xFF\x00hunter2\n"),
        ("text", b"hunter2"),
    ] {
        let encrypted = owner.encrypt(&[], name, content);
        let real = owner.sops(&["--decrypt"], name, &encrypted);
        let windows =
            format!("\u{FEFF}{}", String::from_utf8_lossy(&encrypted).replace('\n', "\r\n"));
        for saved in [encrypted, windows.into()] {
            let ours = owner.keys().decrypt_file(name, saved).unwrap();
            assert_eq!(ours.escape_ascii().to_string(), real.escape_ascii().to_string());
        }
        assert_eq!(owner.keys().decrypt_file(name, content.to_vec()).unwrap(), content);
    }
}

#[test]
fn an_env_file_needs_no_extension() {
    let owner = Owner::new(&[]);
    let encrypted = owner.encrypt(&[], "a.env", "A=1\n");
    assert_eq!(owner.keys().decrypt_env_file("settings", encrypted).unwrap(), b"A=1\n");
}

#[test]
fn objects_under_each_rule() {
    let owner = Owner::new(&[]);
    let text = SECRET.replace("  password", "  # sealed\n  password") + "list:\n  # note\n  - 1\n";
    for options in [
        ONLY_DATA,
        &["--encrypted-suffix", "word"],
        &["--unencrypted-regex", "^(apiVersion|kind|metadata)$", "--mac-only-encrypted"],
        &["--unencrypted-suffix", "data"],
        &["--encrypted-comment-regex", "sealed"],
    ] {
        let object = yaml(owner.encrypt(options, "a.yaml", &text));
        assert!(!object.to_string().contains("hunter2"));
        assert_eq!(decrypted(&owner.keys(), object), Ok(yaml(&text)), "{options:?}");
    }
}

#[test]
fn an_overlay_may_change_what_is_not_encrypted() {
    let owner = Owner::new(&[]);
    let mut object = owner.secret();
    assert!(is_encrypted_secret(&object));
    object["metadata"]["namespace"] = json!("moved");
    let plain = decrypted(&owner.keys(), object.clone()).unwrap();
    assert_eq!(
        (&plain["metadata"]["namespace"], &plain["stringData"]["password"]),
        (&json!("moved"), &json!("hunter2"))
    );
    assert!(!is_encrypted_secret(&plain));

    object["metadata"]["annotations"] =
        json!({ "kustomize.toolkit.fluxcd.io/decrypt": "Disabled" });
    assert!(!is_encrypted_secret(&object));
    assert_eq!(decrypted(&owner.keys(), object.clone()), Ok(object));
}

#[test]
fn files_in_a_secret_take_the_format_of_their_keys() {
    let owner = Owner::new(&[]);
    let encrypted = owner.encrypt(&[], "a.yaml", "b: hunter2\na: 1\n");
    let secret = |key: &str, bytes: &[u8]| json!({ "kind": "Secret", "data": { key: STANDARD.encode(bytes), "other": "YQ==" } });
    for (key, format) in [("a.yml", "yaml"), (".dockerconfigjson", "json"), ("a.env", "dotenv")] {
        let real = owner.sops(&["--decrypt", "--output-type", format], "a.yaml", &encrypted);
        assert_eq!(decrypted(&owner.keys(), secret(key, &encrypted)), Ok(secret(key, &real)));
    }
    let error = decrypted(&owner.keys(), secret("a", &encrypted)).unwrap_err();
    assert!(error.starts_with("data.a: it was not encrypted as binary"), "{error}");
}

#[test]
fn any_identity_may_fit_any_recipient() {
    let (classic, quantum, other) = (Owner::new(&[]), Owner::new(&["-pq"]), Owner::new(&[]));
    let file = format!("{}\r\n{}", classic.identity, quantum.identity);
    let keys = Keys::from_secret([("a.asc", &b"PGP"[..]), ("b.agekey", file.as_bytes())]).unwrap();
    assert_eq!(decrypted(&keys, quantum.secret()), Ok(yaml(SECRET)));
    let both = format!("{},{}", other.recipient, classic.recipient);
    let encrypted = other.sops(&["--encrypt", "--age", &both], "a.env", b"A=1\n");
    assert_eq!(keys.decrypt_file("a.env", encrypted).unwrap(), b"A=1\n");
    let message = format!(
        "no key opens it: it is encrypted for {}; a.asc holds no armored OpenPGP private key",
        other.recipient
    );
    assert_eq!(decrypted(&keys, other.secret()), Err(message));
}

#[test]
fn a_changed_value_is_refused_without_being_shown() {
    let owner = Owner::new(&[]);
    let object = owner.secret();
    let sealed = object["stringData"]["password"].as_str().unwrap();
    for (key, value, problem) in [
        ("moved", sealed.to_owned(), "it was changed, renamed or moved"),
        ("password", sealed.replace("data:", "data:AAAA"), "it was changed, renamed or moved"),
        ("password", sealed.replace("type:str", "type:int"), "it is not of the type"),
        ("added", "hunter2".to_owned(), "it should be encrypted"),
    ] {
        let mut changed = object.clone();
        changed["stringData"][key] = json!(value);
        let error = decrypted(&owner.keys(), changed).unwrap_err();
        assert!(error.starts_with(&format!("stringData.{key}: {problem}")), "{error}");
        assert!(!error.contains("hunter2"), "{error}");
    }
}

/// Runs a shell command in the owner's folder, which is also GnuPG's home.
fn shell(owner: &Owner, line: &str) -> Vec<u8> {
    let line = format!("trap 'gpgconf --kill all' EXIT; {line}");
    run(Command::new("bash")
        .args(["-ec", &line])
        .current_dir(&owner.folder)
        .env("GNUPGHOME", owner.folder.path()))
}

#[test]
fn openpgp_keys_open_a_file_unless_they_have_a_passphrase() {
    for (algorithm, passphrase) in
        [("rsa2048", ""), ("cv25519", ""), ("nistp256", ""), ("cv25519", "sesame")]
    {
        let owner = Owner::new(&[]);
        let gpg = format!("gpg --batch --pinentry-mode loopback --passphrase '{passphrase}'");
        let encrypted = shell(
            &owner,
            &format!(
                "echo s2k-count 65536 >gpg-agent.conf
                 {gpg} --quick-generate-key a@pawl.test ed25519 cert never
                 key=$(gpg --with-colons --fingerprint | grep -m1 ^fpr | cut -d: -f10)
                 {gpg} --quick-add-key $key {algorithm} encr never
                 {gpg} --armor --export-secret-keys >key.asc
                 echo A=1 >a.env; sops --encrypt --pgp $key a.env"
            ),
        );
        let key = std::fs::read_to_string(owner.folder.path().join("key.asc")).unwrap();
        let key = format!("\u{FEFF}{}", key.replace('\n', " \r\n"));
        match Keys::from_secret([("Key.ASC", key.as_bytes())])
            .unwrap()
            .decrypt_file("a.env", encrypted)
        {
            Ok(plain) => assert_eq!((&plain[..], passphrase), (&b"A=1\n"[..], "")),
            Err(error) => assert!(
                !passphrase.is_empty() && error.to_string().contains("has a passphrase"),
                "{error}"
            ),
        }
    }
}

#[test]
fn ssh_keys_serve_as_age_identities() {
    for kind in ["ed25519", "rsa -b 2048"] {
        let owner = Owner::new(&[]);
        let line = format!(
            "ssh-keygen -qt {kind} -N '' -f id; echo A=1 >a.env; sops --encrypt --age \"$(cut -d' ' -f-2 id.pub)\" a.env"
        );
        let encrypted = shell(&owner, &line);
        let key =
            std::fs::read_to_string(owner.folder.path().join("id")).unwrap().replace('\n', " \r\n");
        let keys = Keys::from_secret([("id.agekey", key.trim().as_bytes())]).unwrap();
        assert_eq!(keys.decrypt_file("a.env", encrypted).unwrap(), b"A=1\n");
    }
}

#[test]
fn any_key_groups_that_reach_the_threshold_open_a_file_and_no_fewer() {
    let owners = [(); 3].map(|()| Owner::new(&[]));
    let groups = owners.each_ref().map(|it| json!({ "age": [it.recipient] }));
    for (threshold, needed) in [(0, 3), (2, 2)] {
        let rules =
            json!({ "creation_rules": [{ "shamir_threshold": threshold, "key_groups": groups }] });
        std::fs::write(owners[0].folder.path().join(".sops.yaml"), rules.to_string()).unwrap();
        for (name, content) in [("a.yaml", "a: b\n"), ("a.env", "a=b\n"), ("a.ini", "[a]\nb = c\n")]
        {
            let encrypted = owners[0].sops(&["--encrypt"], name, content.as_bytes());
            for chosen in 0..8_u32 {
                let held = (0..3)
                    .filter(|it| chosen >> it & 1 == 1)
                    .map(|it| ("a.agekey", owners[it].identity.as_bytes()));
                match Keys::from_secret(held).unwrap().decrypt_file(name, encrypted.clone()) {
                    Ok(plain) => {
                        assert!(chosen.count_ones() >= needed && plain == content.as_bytes())
                    }
                    Err(error) => {
                        let words = format!("{} of the {needed} key groups", chosen.count_ones());
                        assert!(
                            chosen.count_ones() < needed && error.to_string().contains(&words),
                            "{error}"
                        );
                    }
                }
            }
        }
    }
}

#[test]
fn each_of_twelve_recipients_opens_a_flat_file() {
    let owners = [(); 12].map(|()| Owner::new(&[]));
    let all = owners.each_ref().map(|it| &*it.recipient).join(",");
    let encrypted = owners[0].sops(&["--encrypt", "--age", &all], "a.env", b"A=1\n");
    for owner in &owners {
        assert_eq!(owner.keys().decrypt_file("a.env", encrypted.clone()).unwrap(), b"A=1\n");
    }
}

#[test]
fn keys_that_cannot_be_used_are_named() {
    let owner = Owner::new(&[]);
    let object = owner.secret();
    for (field, value, message) in [
        ("hckms", json!([{}]), "it is encrypted for Huawei Cloud KMS (not supported)"),
        ("kms", json!([{ "arn": "a", "enc": "b" }]), "the AWS KMS key a was not asked"),
        ("kms", json!([{ "arn": 1 }]), "the list of keys in the sops field is malformed"),
        ("pgp", json!(vec![json!({ "enc": "" }); 257]), "more than 256 keys is not supported"),
    ] {
        let mut changed = object.clone();
        changed["sops"]["age"].take();
        changed["sops"][field] = value;
        let error = decrypted(&owner.keys(), changed).unwrap_err();
        assert!(error.ends_with(message), "{error}");
    }
}

#[test]
fn bad_keys_are_named_and_not_shown() {
    let error = |content: &str| {
        Keys::from_secret([("a.agekey", content.as_bytes())]).unwrap_err().to_string()
    };
    assert_eq!(
        error("# note\nAGE-SECRET-KEY-1hunter2"),
        "line 2 of a.agekey is not an age identity (plugins are not supported)"
    );
    assert!(error("-----BEGIN hunter2").starts_with("a.agekey is not an Ed25519 or RSA key"));
    let error = AgeKeys::from_secret([("a.asc", &b"hunter2"[..])]).unwrap_err().to_string();
    assert!(error.ends_with("holds an age identity (entries: a.asc)"));
}

#[test]
fn a_file_that_is_cut_short_never_gives_other_content() {
    let owner = Owner::new(&[]);
    let keys = owner.keys();
    for (name, content) in
        [("a.yaml", "a: b\n"), ("a.env", "a=b\n"), ("a.ini", "[a]\nb = c\n"), ("a", "b")]
    {
        let encrypted = owner.encrypt(&[], name, content);
        for cut in (0..encrypted.len()).step_by(23).map(|end| &encrypted[..end]) {
            let result = keys.decrypt_file(name, cut.to_vec());
            assert!(
                result.is_err() || result.is_ok_and(|it| it == cut || it == content.as_bytes())
            );
        }
    }
}
