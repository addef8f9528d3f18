//! The real `helm`, `flux` and `kubectl`, and pawl's own command line.

use std::path::PathBuf;
use std::process::Command;

use super::World;

pub(crate) fn kubeconfig() -> PathBuf {
    std::env::var_os("PAWL_TEST_KUBECONFIG").expect("a test cluster: run `make test`").into()
}

pub(crate) struct Ran {
    command: String,
    pub(crate) code: Option<i32>,
    pub(crate) out: String,
    pub(crate) err: String,
}

impl Ran {
    /// Asserts that it succeeded.
    #[track_caller]
    pub(crate) fn stdout(self) -> String {
        assert_eq!(self.code, Some(0), "{} failed: {}{}", self.command, self.out, self.err);
        self.out
    }

    /// Asserts that it succeeded.
    #[track_caller]
    pub(crate) fn stderr(self) -> String {
        let err = self.err.clone();
        self.stdout();
        err
    }

    /// Asserts that it failed, and returns what it said.
    #[track_caller]
    pub(crate) fn failure(self) -> String {
        assert!(
            matches!(self.code, Some(1 | 2)),
            "{} ended with {:?}: {}{}",
            self.command,
            self.code,
            self.out,
            self.err
        );
        self.err
    }
}

pub(super) fn run(program: &str, args: &[&str], namespace: &str) -> Ran {
    let output = Command::new(program)
        .env("KUBECONFIG", kubeconfig())
        .envs(
            ["XDG_CACHE_HOME", "DOCKER_CONFIG"]
                .map(|name| (name, kubeconfig().with_file_name("user"))),
        )
        .args(["-n", namespace])
        .args(args)
        .output();
    let output = output.unwrap_or_else(|error| panic!("cannot run {program}: {error}"));
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Ran { command: format!("{program} {}", args.join(" ")), code: output.status.code(), out, err }
}

/// Runs one of scripts/.
#[track_caller]
pub(crate) fn script(name: &str, args: &[&str]) {
    let script = format!("{}/scripts/{name}", env!("CARGO_MANIFEST_DIR"));
    let output = Command::new(script).args(args).output().unwrap();
    assert!(output.status.success(), "{name}: {}", String::from_utf8_lossy(&output.stderr));
}

impl World {
    /// Runs a command line, split at spaces, in this namespace.
    pub(crate) fn run(&self, line: &str) -> Ran {
        let words: Vec<&str> = line.split(' ').collect();
        let program = if words[0] == "pawl" { env!("CARGO_BIN_EXE_pawl") } else { words[0] };
        run(program, &words[1..], &self.namespace)
    }

    pub(crate) fn download(&self, url: &str) -> (u16, Vec<u8>) {
        http_get(url)
    }
}

pub(super) fn http_get(url: &str) -> (u16, Vec<u8>) {
    let (address, path) = url.strip_prefix("http://").unwrap().split_once('/').unwrap();
    let address = match address.rsplit_once(':') {
        Some((host, port)) if host != "127.0.0.1" => {
            super::tunnel::reach(host, port.parse().unwrap())
        }
        _ => address.to_owned(),
    };
    let response =
        super::http::Request::new("GET", &format!("/{path}"), &[]).send(&address).unwrap();
    (response.status, response.body)
}

/// A server that a test has started. It ends with the test.
pub(crate) struct Process {
    child: std::process::Child,
    pub(crate) address: String,
    output: tempfile::NamedTempFile,
}

impl Process {
    pub(crate) fn start(command: &mut Command) -> Self {
        let output = tempfile::NamedTempFile::new().unwrap();
        let file = output.reopen().unwrap();
        let child = command.stdout(file.try_clone().unwrap()).stderr(file).spawn().unwrap();
        Self { child, address: String::new(), output }
    }

    /// Waits for the line of output in which `prefix` is followed by the address.
    pub(crate) fn listening(mut command: Command, prefix: &str) -> Self {
        let mut process = Self::start(&mut command);
        process.address = super::eventually("the server to listen", || {
            Some(process.output().split_once(prefix)?.1.split_once(['\n', ',', '"'])?.0.to_owned())
        });
        process
    }

    pub(crate) fn id(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn output(&self) -> String {
        std::fs::read_to_string(self.output.path()).unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
