//! An etcd on loopback that pawl has never seen.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use super::{Process, eventually, free_ports};

pub(crate) struct Foreign {
    tools: PathBuf,
    url: String,
    _process: Process,
    folder: TempDir,
}

impl Foreign {
    pub(crate) fn start(tools: &Path) -> Self {
        let (folder, port) = (TempDir::new().unwrap(), free_ports());
        let [url, peer] = [port, port + 1].map(|port| format!("http://127.0.0.1:{port}"));
        let flags = format!(
            "--listen-client-urls={url} --advertise-client-urls={url} --listen-peer-urls={peer} \
             --initial-advertise-peer-urls={peer} --initial-cluster=default={peer}"
        );
        let mut etcd = Command::new(tools.join("etcd"));
        let _process = Process::start(etcd.current_dir(&folder).args(flags.split(' ')));
        eventually("etcd to listen", || std::net::TcpStream::connect(("127.0.0.1", port)).ok());
        Self { tools: tools.to_owned(), url, _process, folder }
    }

    #[track_caller]
    pub(crate) fn etcdctl(&self, line: &str) -> String {
        let mut etcdctl = Command::new(self.tools.join("etcdctl"));
        etcdctl.args(["--command-timeout=1m", "--dial-timeout=1m", "--endpoints", &self.url]);
        let output = etcdctl.current_dir(&self.folder).args(line.split(' ')).output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// Three keys, a lease, a compaction, and a user who may read only `public`. Returns the revision.
    pub(crate) fn fill(&self) -> i64 {
        self.etcdctl("lease grant 3600");
        let lines = format!(
            "put public first; put public second; put private x; put leased x --lease={}; put gone x; \
             del gone; compact --physical 7; user add root:a; user grant-role root root; \
             role add public; role grant-permission public read public; user add reader:b; \
             user grant-role reader public",
            self.lease()
        );
        lines.split("; ").for_each(|line| _ = self.etcdctl(line));
        self.all()["header"]["revision"].as_i64().unwrap()
    }

    pub(crate) fn lease(&self) -> String {
        self.etcdctl("lease list").lines().last().unwrap().to_owned()
    }

    /// Each with its value, version, revisions and lease.
    pub(crate) fn keys(&self) -> Value {
        self.all()["kvs"].take()
    }

    fn all(&self) -> Value {
        serde_json::from_str(&self.etcdctl("get --prefix  -w json")).unwrap()
    }

    pub(crate) fn snapshot(&self) -> Vec<u8> {
        // etcdctl goes on without a login while authentication is off.
        self.etcdctl("--user=root:a snapshot save saved");
        std::fs::read(self.folder.path().join("saved")).unwrap()
    }
}
