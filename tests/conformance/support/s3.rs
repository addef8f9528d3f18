//! SeaweedFS on loopback, as a store that speaks S3 and checks signatures.

use std::net::TcpListener;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::http::{Request, Server};
use super::{Process, eventually};

const SERVICES: [&str; 4] = ["master", "volume", "filer", "s3"];
const ADMIN_KEYS: [(&str, &str); 2] = [("accesskey", "admin-id"), ("secretkey", "admin-key")];

pub(crate) struct S3 {
    /// It passes requests on to the S3 port.
    pub(crate) server: Server,
    first_port: u16,
    _process: Process,
    _folder: TempDir,
}

impl S3 {
    pub(crate) const KEYS: [(&str, &str); 2] =
        [("accesskey", "reader-id"), ("secretkey", "open/sesame+")];

    pub(crate) const WRITER_KEYS: [(&str, &str); 2] =
        [("accesskey", "writer-id"), ("secretkey", "close/sesame+")];

    /// `None`, with the skip recorded, where it is not installed.
    pub(crate) fn start() -> Option<Self> {
        let (program, folder, first_port) =
            (super::program("weed")?, TempDir::new().unwrap(), free_ports());
        let identity = |[(_, id), (_, key)]: [(&str, &str); 2], actions: &[&str]| json!({ "name": id, "credentials": [{ "accessKey": id, "secretKey": key }], "actions": actions });
        let identities = json!({ "identities": [identity(Self::KEYS, &["Read", "List"]), identity(Self::WRITER_KEYS, &["Read", "List", "Write"]), identity(ADMIN_KEYS, &["Admin"])] });
        std::fs::write(folder.path().join("s3.json"), identities.to_string()).unwrap();
        let flags = "server -dir=. -ip=127.0.0.1 -master.telemetry=false -master.peers=none -master.volumeSizeLimitMB=16 \
            -volume.max=100 -volume.minFreeSpace=1MiB -filer.localSocket=filer.sock \
            -s3 -s3.config=s3.json -s3.port.iceberg=0 -s3.localSocket=s3.sock";
        let mut command = Command::new(program);
        command.current_dir(&folder).args(flags.split(' '));
        for (service, port) in SERVICES.iter().zip((first_port..).step_by(2)) {
            command.args([
                format!("-{service}.port={port}"),
                format!("-{service}.port.grpc={}", port + 1),
            ]);
        }
        let (process, address) =
            (Process::start(&mut command), format!("127.0.0.1:{}", first_port + 6));
        eventually("SeaweedFS to start", || Request::new("GET", "/", &[]).send(&address).ok());
        let s3 = Self {
            server: Server::before(&address),
            first_port,
            _process: process,
            _folder: folder,
        };
        s3.write_backup("not/pawl's", Some(b""));
        Some(s3)
    }

    /// Writes an object into the bucket `config`, or with `None` deletes it.
    pub(crate) fn set(&self, key: &str, text: Option<&str>) {
        self.file(
            text.map_or("DELETE", |_| "PUT"),
            &format!("config/{key}"),
            text.unwrap_or_default().as_bytes(),
        );
    }

    /// The same for the bucket `backup`.
    pub(crate) fn write_backup(&self, key: &str, content: Option<&[u8]>) {
        self.file(
            content.map_or("DELETE", |_| "PUT"),
            &format!("backup/{key}"),
            content.unwrap_or_default(),
        );
    }

    pub(crate) fn read_backup(&self, key: &str) -> Vec<u8> {
        self.file("GET", &format!("backup/{key}"), &[])
    }

    pub(crate) fn corrupt_backup(&self, key: &str) {
        let mut content = self.read_backup(key);
        let middle = content.len() / 2;
        content[middle] ^= 1;
        self.write_backup(key, Some(&content));
    }

    /// The keys below a folder of the bucket `backup`, in their order.
    pub(crate) fn backups(&self, folder: &str) -> Vec<String> {
        let mut request =
            Request::new("GET", &format!("/buckets/backup/{folder}/?limit=100000"), &[]);
        request.headers.push(("accept".into(), "application/json".into()));
        let listing: Value =
            serde_json::from_slice(&request.send(&self.filer()).unwrap().body).unwrap_or_default();
        let below = |entry: &Value| {
            let key = entry["FullPath"].as_str().unwrap().trim_start_matches("/buckets/backup/");
            if key.contains('.') { vec![key.to_owned()] } else { self.backups(key) }
        };
        listing["Entries"].as_array().into_iter().flatten().flat_map(below).collect()
    }

    /// A store in an agent's settings.
    pub(crate) fn for_agent(&self, folder: &str) -> Value {
        let keys = std::collections::BTreeMap::from(Self::WRITER_KEYS);
        let (url, secret) = (format!("s3://backup/{folder}"), json!({ "name": "keys" }));
        json!({ "keys": keys, "spec": { "url": url, "endpoint": self.server.url, "secretRef": secret, "deltaPeriod": "500ms" } })
    }

    /// Has curl make a request of the S3 port with every right, and returns the answer.
    pub(crate) fn as_admin(&self, path: &str, flags: &[&str]) -> String {
        let [(_, id), (_, key)] = ADMIN_KEYS;
        let mut curl = Command::new("curl");
        curl.args(["-sS", "--noproxy", "*", "--aws-sigv4", "aws:amz:us-east-1:s3"]).args(flags);
        curl.args(["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD", "-u", &format!("{id}:{key}")]);
        let output = curl.arg(format!("{}/{path}", self.server.url)).output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    }

    fn filer(&self) -> String {
        format!("127.0.0.1:{}", self.first_port + 4)
    }

    fn file(&self, method: &str, path: &str, content: &[u8]) -> Vec<u8> {
        let path =
            format!("/buckets/{}", utf8_percent_encode(path, NON_ALPHANUMERIC)).replace("%2F", "/");
        let request = Request::new(method, &path, content);
        eventually("SeaweedFS to answer", || {
            request.send(&self.filer()).ok().filter(|it| it.status < 300)
        })
        .body
    }
}

impl Drop for S3 {
    /// It has no flag for where these go.
    fn drop(&mut self) {
        for (service, port) in SERVICES.iter().zip((self.first_port + 1..).step_by(2)) {
            _ = std::fs::remove_file(format!("/tmp/seaweedfs-{service}-grpc-{port}.sock"));
        }
    }
}

/// The first of eight. They lie above the ports that the kernel hands out, and above the NodePorts,
/// which kube-proxy blocks for a Service without pods even if a process listens there.
pub(crate) fn free_ports() -> u16 {
    static TRIES: AtomicU32 = AtomicU32::new(0);
    eventually("free ports", || {
        let first = 61_000
            + 8 * ((std::process::id() + TRIES.fetch_add(1, Ordering::Relaxed)) % 340) as u16;
        (first..first + 8)
            .all(|port| TcpListener::bind(("127.0.0.1", port)).is_ok())
            .then_some(first)
    })
}
