//! The real docker-registry on loopback, filled by the real `helm` and `flux`.

use std::path::PathBuf;
use std::process::Command;

use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD as BASE64, URL_SAFE_NO_PAD};
use serde_json::json;
use tempfile::TempDir;

use super::http::{Response, Server, basic};
use super::{Certificates, Process, Repository, git, tools, yaml};

pub(crate) struct Registry {
    /// It passes requests on, without TLS or a login.
    pub(crate) server: Server,
    process: Process,
    program: PathBuf,
    folder: TempDir,
}

impl Registry {
    /// `None`, with the skip recorded, where it is not installed.
    pub(crate) fn start() -> Option<Self> {
        let (program, folder) = (super::program("docker-registry")?, TempDir::new().unwrap());
        let process = launch(&program, &folder, "{}");
        Some(Self { server: Server::before(&process.address), process, program, folder })
    }

    pub(crate) fn url(&self, repository: &str) -> String {
        format!("oci://{}/{repository}", self.server.address())
    }

    /// HOST:PORT of the registry itself, for writing.
    pub(crate) fn address(&self) -> &str {
        &self.process.address
    }

    /// Pushes a package of the chart `objects` to charts/objects. Returns the manifest's digest.
    pub(crate) fn push_chart(&self, from: &Repository, version: &str) -> String {
        let (archive, target) = (
            from.file(&format!("objects-{version}.tgz")),
            format!("oci://{}/charts", self.process.address),
        );
        let ran = tools::run(
            "helm",
            &["push", archive.to_str().unwrap(), &target, "--plain-http"],
            "default",
        );
        digest_in(&(ran.out.clone() + &ran.stderr()))
    }

    /// Pushes files to the repository `app`. Returns the manifest's digest.
    pub(crate) fn push_files(&self, tag: &str, files: &[(&str, &str)]) -> String {
        let (folder, target) =
            (TempDir::new().unwrap(), format!("oci://{}/app:{tag}", self.process.address));
        git::write_files(folder.path(), files);
        let path = folder.path().to_str().unwrap();
        let args = [
            "push",
            "artifact",
            &target,
            "--path",
            path,
            "--source=here",
            "--revision=then",
            "--insecure-registry",
        ];
        digest_in(&tools::run("flux", &args, "default").stderr())
    }

    /// The same content over TLS, for clients with a certificate and this USER:PASSWORD.
    pub(crate) fn with_password(&self, certificates: &Certificates, login: &str) -> Process {
        let (user, password) = login.split_once(':').unwrap();
        let hash = bcrypt::hash_with_salt(password, 4, [0; 16]).unwrap();
        std::fs::write(certificates.file("htpasswd"), format!("{user}:{hash}\n")).unwrap();
        let [authority, certificate, key, users] =
            ["ca.crt", "tls.crt", "tls.key", "htpasswd"].map(|name| certificates.file(name));
        let settings = json!({
            "http": { "tls": { "certificate": certificate, "key": key, "clientcas": [authority] } },
            "auth": { "htpasswd": { "realm": "test", "path": users } },
        });
        launch(&self.program, &self.folder, &settings.to_string())
    }

    /// The same content for holders of a token, which its second half issues for this USER:PASSWORD.
    pub(crate) fn with_tokens(
        &self,
        certificates: &Certificates,
        login: &str,
    ) -> (Process, Server) {
        let (expected, refresh) =
            (basic(login), format!("refresh_token={}", login.replace(':', "-")));
        let [certificate, key] = ["tls.crt", "tls.key"].map(|name| {
            certificates
                .read(name)
                .lines()
                .filter(|line| !line.starts_with('-'))
                .collect::<String>()
        });
        let key = EcdsaKeyPair::from_pkcs8(
            &ECDSA_P256_SHA256_FIXED_SIGNING,
            &BASE64.decode(key).unwrap(),
        )
        .unwrap();
        let issuer = Server::start(None, move |request| {
            let form = format!("{}{}", request.query, String::from_utf8_lossy(&request.body));
            if request.header("authorization") != Some(&expected) && !form.contains(&refresh) {
                return Response::bare(401);
            }
            let field = |name| {
                url::form_urlencoded::parse(form.as_bytes()).find(|it| it.0 == name).unwrap().1
            };
            let scope = field("scope");
            let [kind, name, action] = scope.split(':').collect::<Vec<_>>()[..] else {
                panic!("{scope}")
            };
            let access = [json!({ "type": kind, "name": name, "actions": [action] })];
            let claims = json!({ "iss": "test", "aud": field("service"), "exp": 1u64 << 40, "access": access });
            let header = json!({ "typ": "JWT", "alg": "ES256", "x5c": [certificate] });
            let signed =
                [header, claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
            let signature =
                key.sign(&aws_lc_rs::rand::SystemRandom::new(), signed.as_bytes()).unwrap();
            let name = if request.method == "POST" { "access_token" } else { "token" };
            Response::ok(
                json!({ name: format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature)) })
                    .to_string(),
            )
        });
        let token = json!({ "realm": issuer.url, "service": "a registry", "issuer": "test", "rootcertbundle": certificates.file("ca.crt") });
        (
            launch(&self.program, &self.folder, &json!({ "auth": { "token": token } }).to_string()),
            issuer,
        )
    }
}

fn launch(program: &PathBuf, folder: &TempDir, extra: &str) -> Process {
    let storage = json!({ "filesystem": { "rootdirectory": folder.path() } });
    let mut settings =
        json!({ "version": "0.1", "storage": storage, "http": { "addr": "127.0.0.1:0" } });
    json_patch::merge(&mut settings, &yaml(extra));
    let file = folder.path().join("settings.yaml");
    std::fs::write(&file, settings.to_string()).unwrap();
    let mut command = Command::new(program);
    command.env_clear().env("OTEL_TRACES_EXPORTER", "none").arg("serve").arg(file);
    Process::listening(command, "listening on ")
}

fn digest_in(output: &str) -> String {
    output[output.rfind("sha256:").unwrap()..][..71].to_owned()
}
