//! A folder in which the real gpg, ssh-keygen, cosign and sops work, with none of the user's settings.

use std::path::PathBuf;
use std::process::{Command, Output};

use tempfile::TempDir;

use super::clouds::{NOWHERE, confine};

pub(crate) struct Bench(TempDir);

impl Bench {
    pub(crate) fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// Runs a shell command, in which `~` is the folder. Requests for anything but loopback go to a server that refuses them.
    pub(crate) fn attempt(&self, line: &str) -> Output {
        let mut bash = Command::new("bash");
        bash.env_clear().envs(
            std::env::vars().filter(|(name, _)| name == "PATH" || name.starts_with("PAWL_TEST_")),
        );
        confine(&mut bash);
        bash.env("HOME", self.0.path()).env("GNUPGHOME", self.0.path()).env("COSIGN_PASSWORD", "");
        bash.envs(["HTTP_PROXY", "HTTPS_PROXY"].map(|name| (name, &NOWHERE.url)))
            .env("NO_PROXY", "127.0.0.1");
        bash.current_dir(&self.0).args(["-eo", "pipefail", "-c", line]).output().unwrap()
    }

    #[track_caller]
    pub(crate) fn run(&self, line: &str) -> String {
        let output = self.attempt(line);
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    pub(crate) fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.file(name), content).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.file(name)).unwrap()
    }

    /// Makes an OpenPGP key that signs, with its public half in NAME.asc. Returns its fingerprint.
    pub(crate) fn gpg_key(&self, name: &str, algorithm: &str) -> String {
        let listing = self.run(&format!(
            "gpg --batch --passphrase '' --quick-generate-key {name}@pawl.test {algorithm} sign never
             gpg --armor --export {name}@pawl.test >{name}.asc
             gpg --with-colons --fingerprint {name}@pawl.test"
        ));
        listing.split_once("fpr:::::::::").unwrap().1[..40].to_owned()
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        if self.file("pubring.kbx").exists() || self.file("public-keys.d").exists() {
            self.attempt("gpgconf --kill all");
        }
    }
}
