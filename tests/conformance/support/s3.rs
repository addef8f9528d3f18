//! SeaweedFS on loopback, as a store that speaks S3 and checks signatures.

use std::net::TcpListener;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;
use tempfile::TempDir;

use super::http::{Request, Server};
use super::{Process, eventually};

const SERVICES: [&str; 4] = ["master", "volume", "filer", "s3"];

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

    /// `None`, with the skip recorded, where it is not installed.
    pub(crate) fn start() -> Option<Self> {
        let (program, folder, first_port) =
            (super::program("weed")?, TempDir::new().unwrap(), free_ports());
        let credentials = [json!({ "accessKey": Self::KEYS[0].1, "secretKey": Self::KEYS[1].1 })];
        let identities = json!({ "identities": [{ "name": "reader", "credentials": credentials, "actions": ["Read", "List"] }] });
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
        Some(Self {
            server: Server::before(&address),
            first_port,
            _process: process,
            _folder: folder,
        })
    }

    /// Writes an object into the bucket `config`, or with `None` deletes it.
    pub(crate) fn set(&self, key: &str, text: Option<&str>) {
        let path = format!("/buckets/config/{}", utf8_percent_encode(key, NON_ALPHANUMERIC))
            .replace("%2F", "/");
        let request = Request::new(
            text.map_or("DELETE", |_| "PUT"),
            &path,
            text.unwrap_or_default().as_bytes(),
        );
        let filer = format!("127.0.0.1:{}", self.first_port + 4);
        eventually("SeaweedFS to take a write", || {
            request.send(&filer).ok().filter(|it| it.status < 300)
        });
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

/// The first of eight, between those of the test cluster and those that the kernel hands out.
fn free_ports() -> u16 {
    static TRIES: AtomicU32 = AtomicU32::new(0);
    eventually("free ports", || {
        let first = 30_000
            + 8 * ((std::process::id() + TRIES.fetch_add(1, Ordering::Relaxed)) % 340) as u16;
        (first..first + 8)
            .all(|port| TcpListener::bind(("127.0.0.1", port)).is_ok())
            .then_some(first)
    })
}
