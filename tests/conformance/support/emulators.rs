//! Azurite and fake-gcs-server on loopback, each with the bucket `backup`.

use std::collections::HashMap;
use std::process::Command;
use std::sync::Mutex;

use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::http::{Request, Response, Server};
use super::{Certificates, Process, eventually, free_ports, sha256};

const ACCOUNT: &str = "pawl";
const ACCOUNT_KEY: &[u8] = b"the key of an account that only this test has";
const SAS_VERSION: &str = "2020-12-06";
const EXPIRY: &str = "2099-01-01T00:00:00Z";

pub(crate) struct Emulator {
    /// It passes requests on.
    pub(crate) server: Server,
    /// The store, as in an agent's settings.
    pub(crate) store: Value,
    /// The emulator's own address, and the request that lists the bucket there.
    listing: (String, Request),
    _process: Process,
    _folder: TempDir,
}

pub(crate) enum AzureLogin {
    AccountKey,
    /// For the container. Azurite deletes no batch under an account's.
    Sas,
}

impl Emulator {
    pub(crate) fn azure(login: AzureLogin) -> Self {
        let (folder, port) = (TempDir::new().unwrap(), free_ports());
        let (key, address) = (BASE64.encode(ACCOUNT_KEY), format!("127.0.0.1:{port}"));
        let flags = format!(
            "--blobHost 127.0.0.1 --blobPort {port} --disableTelemetry --inMemoryPersistence --silent"
        );
        let mut command = required("azurite-blob");
        command.current_dir(&folder).env("AZURITE_ACCOUNTS", format!("{ACCOUNT}:{key}"));
        let _process = Process::start(command.args(flags.split(' ')));
        let container = format!("/{ACCOUNT}/backup?restype=container&{}", account_sas());
        let made = eventually("Azurite to start", || {
            Request::new("PUT", &container, &[]).send(&address).ok()
        });
        assert_eq!(made.status, 201, "{}", String::from_utf8_lossy(&made.body));
        let keys = match login {
            AzureLogin::AccountKey => json!({ "accountName": ACCOUNT, "accountKey": key }),
            // As the portal shows it.
            AzureLogin::Sas => {
                json!({ "accountName": ACCOUNT, "sasKey": format!("?{}", container_sas()) })
            }
        };
        let server = Server::before(&address);
        let store = store("az", &format!("{}/{ACCOUNT}", server.url), keys);
        let listing = (address, Request::new("GET", &format!("{container}&comp=list"), &[]));
        Self { server, store, listing, _process, _folder: folder }
    }

    pub(crate) fn gcs() -> Self {
        let (folder, port) = (TempDir::new().unwrap(), free_ports());
        std::fs::create_dir(folder.path().join("backup")).unwrap();
        let flags = format!(
            "-scheme http -host 127.0.0.1 -port {port} -public-host 127.0.0.1 -backend memory -data ."
        );
        let _process =
            Process::start(required("fake-gcs-server").current_dir(&folder).args(flags.split(' ')));
        let (address, list) = (format!("127.0.0.1:{port}"), Request::new("GET", "/backup", &[]));
        eventually("fake-gcs-server to start", || list.send(&address).ok());
        let (target, parts) = (address.clone(), Mutex::default());
        let server = Server::start(None, move |request| with_xml_uploads(request, &target, &parts));
        // The client signs its own token with this key, and asks no server for one.
        let key = Certificates::new().openssl("genpkey -algorithm RSA").output().unwrap().stdout;
        let account = json!({ "type": "service_account", "private_key_id": "1",
            "private_key": String::from_utf8(key).unwrap(), "client_email": "pawl@example.com",
            "token_uri": format!("{}/token", server.url) });
        let store = store("gs", &server.url, json!({ "serviceaccount": account.to_string() }));
        Self { server, store, listing: (address, list), _process, _folder: folder }
    }

    /// Writes to Azurite. `name` is percent-encoded.
    pub(crate) fn put_blob(&self, name: &str, content: &str) {
        let mut request = Request::new(
            "PUT",
            &format!("/{ACCOUNT}/backup/{name}?{}", account_sas()),
            content.as_bytes(),
        );
        request.headers.push(("x-ms-blob-type".to_owned(), "BlockBlob".to_owned()));
        assert_eq!(request.send(&self.listing.0).unwrap().status, 201);
    }

    /// The names in the bucket that have these words, by the emulator's own account.
    pub(crate) fn named(&self, words: &str) -> Vec<String> {
        let listing =
            String::from_utf8(self.listing.1.send(&self.listing.0).unwrap().body).unwrap();
        listing.split(['<', '>']).filter(|it| it.contains(words)).map(str::to_owned).collect()
    }
}

fn required(program: &str) -> Command {
    let path = std::env::var_os("PATH").unwrap();
    let found = std::env::split_paths(&path).map(|it| it.join(program)).find(|it| it.exists());
    Command::new(found.unwrap_or_else(|| panic!("this test needs {program} on the PATH")))
}

fn store(scheme: &str, endpoint: &str, keys: Value) -> Value {
    let (url, secret) = (format!("{scheme}://backup/a"), json!({ "name": "keys" }));
    json!({ "keys": keys, "spec": { "url": url, "endpoint": endpoint, "secretRef": secret, "deltaPeriod": "500ms" } })
}

fn account_sas() -> String {
    let signed = format!("{ACCOUNT}\nrwlc\nb\nsco\n\n{EXPIRY}\n\n\n{SAS_VERSION}\n\n");
    sas("ss=b&srt=sco&sp=rwlc", &signed)
}

fn container_sas() -> String {
    let (place, unset) = (format!("/blob/{ACCOUNT}/backup"), "\n".repeat(7));
    sas("sr=c&sp=rwdl", &format!("rwdl\n\n{EXPIRY}\n{place}\n\n\n\n{SAS_VERSION}\nc{unset}"))
}

fn sas(scope: &str, signed: &str) -> String {
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, ACCOUNT_KEY), signed.as_bytes());
    let signature = utf8_percent_encode(&BASE64.encode(tag), NON_ALPHANUMERIC).to_string();
    format!("sv={SAS_VERSION}&{scope}&se={EXPIRY}&sig={signature}")
}

/// The emulator takes an upload of the XML API only in one piece and under a signed URL, so this
/// joins the parts and marks the URL. Reads, listings and deletions pass as they are.
fn with_xml_uploads(
    request: &Request,
    address: &str,
    parts: &Mutex<HashMap<String, Vec<u8>>>,
) -> Response {
    let put = |body: &[u8]| {
        let target = format!("{}?X-Goog-Algorithm=GOOG4-RSA-SHA256", request.path);
        let stored = Request::new("PUT", &target, body).send(address);
        stored.unwrap_or(Response::bare(502)).with("etag", &sha256(body))
    };
    let xml = |root: &str, inner: &str| format!("<{root}>{inner}</{root}>").into_bytes();
    match (request.method.as_str(), request.query.contains("uploadId=")) {
        ("PUT", false) => put(&request.body),
        ("POST", false) => {
            Response::ok(xml("InitiateMultipartUploadResult", "<UploadId>1</UploadId>"))
        }
        ("PUT", true) => {
            parts.lock().unwrap().insert(sha256(&request.body), request.body.clone());
            Response::bare(200).with("etag", &sha256(&request.body))
        }
        ("POST", true) => {
            let (order, parts) = (String::from_utf8_lossy(&request.body), parts.lock().unwrap());
            let named = order.split(['<', '>']).filter_map(|tag| Some(&parts.get(tag)?[..]));
            let status = put(&named.collect::<Vec<_>>().concat()).status;
            let body = xml("CompleteMultipartUploadResult", "<ETag>1</ETag>");
            Response { body, ..Response::bare(status) }
        }
        ("DELETE", true) => Response::bare(204),
        _ => request.send(address).unwrap_or(Response::bare(502)),
    }
}
