//! The real sshd on loopback. It lets the keys that it is given run Git's service, and nothing else.

use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::process::{Command, Stdio};

use tempfile::TempDir;

pub(crate) struct Sshd {
    pub(crate) port: u16,
    user: String,
    folder: TempDir,
}

impl Sshd {
    /// With the host keys `ed25519`, `ecdsa` and `rsa`. `None`, with the skip recorded, where it is not installed.
    pub(crate) fn start() -> Option<Self> {
        let (program, listener) =
            (super::program("sshd")?, TcpListener::bind("127.0.0.1:0").unwrap());
        let user =
            String::from_utf8(Command::new("id").arg("-un").output().unwrap().stdout).unwrap();
        let (port, folder) = (listener.local_addr().unwrap().port(), TempDir::new().unwrap());
        let sshd = Self { port, user: user.trim().to_owned(), folder };
        let folder = sshd.folder.path().display().to_string();
        let mut settings = format!(
            "AuthorizedKeysFile {folder}/authorized\nStrictModes no\nUsePAM no\nAuthenticationMethods publickey\n\
             DisableForwarding yes\nForceCommand git-shell -c \"$SSH_ORIGINAL_COMMAND\"\n"
        );
        for (kind, bits) in [("ed25519", 256), ("ecdsa", 256), ("rsa", 2048)] {
            sshd.keygen(&format!("-t {kind} -b {bits} -f {kind}"), "");
            settings += &format!("HostKey {folder}/{kind}\n");
        }
        std::fs::write(format!("{folder}/settings"), settings).unwrap();
        // One process for each connection needs no port of its own, and ends with the connection.
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (input, output) =
                    (OwnedFd::from(stream.try_clone().unwrap()), OwnedFd::from(stream));
                let mut command = Command::new(&program);
                command
                    .args(["-i", "-e", "-f", &format!("{folder}/settings")])
                    .stderr(Stdio::null());
                let mut process = command.stdin(input).stdout(output).spawn().unwrap();
                std::thread::spawn(move || process.wait());
            }
        });
        Some(sshd)
    }

    pub(crate) fn url(&self, path: &str) -> String {
        format!("ssh://{}@127.0.0.1:{}{path}", self.user, self.port)
    }

    /// Runs `ssh-keygen` in its folder, with arguments that are split at spaces.
    pub(crate) fn keygen(&self, args: &str, passphrase: &str) {
        let mut command = Command::new("ssh-keygen");
        let output = command
            .current_dir(&self.folder)
            .args(args.split(' '))
            .args(["-q", "-N", passphrase])
            .output();
        assert!(output.unwrap().status.success(), "ssh-keygen {args}");
    }

    pub(crate) fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.folder.path().join(name)).unwrap()
    }

    pub(crate) fn write(&self, name: &str, text: &str) {
        std::fs::write(self.folder.path().join(name), text).unwrap();
    }

    /// A line of known_hosts that gives it the key with this name.
    pub(crate) fn known_as(&self, key: &str) -> String {
        format!("[127.0.0.1]:{} {}", self.port, self.read(&format!("{key}.pub")))
    }
}
