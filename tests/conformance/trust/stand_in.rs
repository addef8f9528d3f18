//! What the stand-ins for Azure, Google Cloud and GitHub share. Those have no emulators for their identities.
//!
//! Each stand-in answers only a request that has the method, path and fields of the published API. Its tokens spell out
//! who asked for what, so that a test can name the one token that a service takes.

use aws_lc_rs::signature::{RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD as BASE64, URL_SAFE_NO_PAD};
use serde_json::{Value, json};

use super::SECRET;
use crate::support::clouds::endpoints;
use crate::support::http::{Request, Response, Server};
use crate::support::{Bench, World, kubeconfig, yaml};

/// Answers 400 where `answer` finds fault with a request.
pub(super) fn serve(answer: impl Fn(&Request) -> Option<Value> + Send + Sync + 'static) -> Server {
    Server::start(None, move |request| match answer(request) {
        Some(Value::String(text)) => Response::ok(text),
        Some(body) => Response::ok(body.to_string()),
        None => {
            eprintln!(
                "refused: {} {}?{} {}",
                request.method,
                request.path,
                request.query,
                String::from_utf8_lossy(&request.body)
            );
            Response { body: br#"{"error": "invalid_request"}"#.into(), ..Response::bare(400) }
        }
    })
}

/// A world whose controller has `cloud` for every endpoint, and may send tokens to it and to `hosts`.
pub(super) fn world(cloud: &Server, hosts: &[&str], more: &[String]) -> World {
    let trusted =
        format!("--trusted-cloud-hosts={}", [hosts, &[cloud.address()]].concat().join(","));
    super::start(endpoints(cloud).into_iter().chain([trusted]).chain(more.iter().cloned()))
}

impl Request {
    /// From the query or a form.
    pub(super) fn field(&self, name: &str) -> Option<String> {
        let is_form = self.header("content-type") == Some("application/x-www-form-urlencoded");
        let text = if is_form { &self.body[..] } else { self.query.as_bytes() };
        url::form_urlencoded::parse(text).find(|it| it.0 == name).map(|it| it.1.into_owned())
    }

    pub(super) fn has(&self, fields: &[(&str, &str)]) -> Option<()> {
        fields.iter().all(|(name, value)| self.field(name).as_deref() == Some(value)).then_some(())
    }

    pub(super) fn json(&self) -> Option<Value> {
        self.header("content-type").filter(|it| it.contains("json"))?;
        serde_json::from_slice(&self.body).ok()
    }

    pub(super) fn bearer(&self) -> Option<&str> {
        self.header("authorization")?.strip_prefix("Bearer ")
    }
}

/// The header (0) or the claims (1) of a JWT.
pub(super) fn part(token: &str, index: usize) -> Option<Value> {
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(token.split('.').nth(index)?).ok()?).ok()
}

/// The ServiceAccount's name, if the token is for this audience alone.
pub(super) fn account_in(token: &str, audience: &str) -> Option<String> {
    let claims = part(token, 1).filter(|it| it["aud"] == json!([audience]))?;
    Some(claims["kubernetes.io"]["serviceaccount"]["name"].as_str()?.to_owned())
}

/// An RSA key from the real `openssl`.
#[derive(Clone)]
pub(super) struct RsaKey {
    pub(super) private: String,
    pub(super) certificate: String,
    public: Vec<u8>,
}

impl RsaKey {
    pub(super) fn new() -> Self {
        let bench = Bench::new();
        bench.run("openssl req -x509 -newkey rsa:2048 -noenc -subj /CN=a -keyout key -out crt; openssl rsa -in key -RSAPublicKey_out -outform DER -out der");
        Self {
            private: bench.read("key"),
            certificate: bench.read("crt"),
            public: std::fs::read(bench.file("der")).unwrap(),
        }
    }

    /// The claims of a JWT that this key has signed, and that is valid now for at most ten minutes.
    pub(super) fn claims(&self, token: &str) -> Option<Value> {
        let (signed, signature) = token.rsplit_once('.')?;
        let key = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, &self.public);
        key.verify(signed.as_bytes(), &URL_SAFE_NO_PAD.decode(signature).ok()?).ok()?;
        let now = jiff::Timestamp::now().as_second();
        part(token, 1).filter(|it| {
            it["iat"].as_i64() <= Some(now)
                && (now..now + 600).contains(&it["exp"].as_i64().unwrap_or(0))
        })
    }
}

/// A Secret that the real sops has encrypted, with `entry` under `kind` in place of its age key. `enc` is the data key backwards.
pub(super) fn encrypted_for(kind: &str, mut entry: Value, encoding: &impl Engine) -> String {
    let bench = Bench::new();
    bench.run("age-keygen -o key");
    let mut secret = yaml(&bench.sops("", "--age $(age-keygen -y key)"));
    assert_ne!(secret["stringData"], yaml(SECRET)["stringData"]);
    bench.write("sealed", secret["sops"]["age"].take()[0]["enc"].as_str().unwrap());
    let mut key = bench.attempt("age -d -i key sealed").stdout;
    key.reverse();
    entry["enc"] = encoding.encode(key).into();
    secret["sops"][kind] = json!([entry]);
    secret.to_string()
}

pub(super) fn backwards(text: &Value, encoding: &impl Engine) -> Option<String> {
    Some(encoding.encode(Vec::from_iter(encoding.decode(text.as_str()?).ok()?.into_iter().rev())))
}

/// The test cluster's address, and its authority in base64.
pub(super) fn own_cluster() -> (String, String) {
    let config = yaml(&std::fs::read_to_string(kubeconfig()).unwrap());
    let cluster = &config["clusters"][0]["cluster"];
    let authority = match cluster["certificate-authority"].as_str() {
        Some(path) => BASE64.encode(std::fs::read(path).unwrap()),
        None => cluster["certificate-authority-data"].as_str().unwrap().to_owned(),
    };
    (cluster["server"].as_str().unwrap().to_owned(), authority)
}

impl World {
    /// A token that the test cluster takes, for a user who may do nothing yet.
    pub(super) fn remote_token(&self) -> String {
        self.account("remote", "");
        self.run("kubectl create token remote").stdout().trim().to_owned()
    }

    /// Installs a release through the ConfigMap `cluster`, and asserts that this happens as the user `remote`.
    pub(super) fn assert_deploys_as_remote(&self) {
        self.release("app", "kubeConfig: {configMapRef: {name: cluster}}");
        self.until("app", |it| {
            it.message("Ready").contains(&format!("\"{}\" cannot", self.subject("remote")))
        });
        self.grant("remote", "secrets, configmaps");
        self.ready("app");
    }
}
