//! Google Cloud's identities, against a stand-in.

use std::sync::{Arc, OnceLock};

use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::{Value, json};

use super::OCI;
use super::stand_in::{self, RsaKey, account_in, backwards, own_cluster};
use crate::support::http::{Request, Server};
use crate::support::{Bench, Registry, World, assert_contains};
use crate::sync::Site;

const PROVIDER: &str = "projects/1/locations/global/workloadIdentityPools/a/providers/b";
const GKE: &str = "identitynamespace:p.svc.id.goog:https://container.googleapis.com/v1/projects/p/locations/l/clusters/c";
const KEY: &str = "projects/p/locations/l/keyRings/r/cryptoKeys/k";

/// Its tokens say who they are for. That of the service account `remote` is `remote`.
fn google(key: Option<RsaKey>, remote: Arc<OnceLock<String>>) -> Server {
    stand_in::serve(move |request| {
        let granted = |who: String| {
            Some(json!({ "access_token": who, "expires_in": 3599, "token_type": "Bearer" }))
        };
        let has_scope = |scope: &str| {
            scope.split(' ').any(|it| it == "https://www.googleapis.com/auth/cloud-platform")
        };
        match (&*request.method, &*request.path) {
            ("GET", path) if request.header("metadata-flavor") == Some("Google") => {
                match path.strip_prefix("/computeMetadata/v1/")? {
                    "instance/service-accounts/default/token" => granted("node".into()),
                    "project/project-id" => Some("p".into()),
                    "instance/attributes/cluster-location" => Some("l".into()),
                    "instance/attributes/cluster-name" => Some("c".into()),
                    _ => None,
                }
            }
            ("POST", "/token") => {
                request.has(&[("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer")])?;
                let claims = key.as_ref()?.claims(&request.field("assertion")?)?;
                let is_right = claims["aud"] == format!("http://{}/token", request.header("host")?)
                    && has_scope(claims["scope"].as_str()?);
                granted(claims["iss"].as_str().filter(|_| is_right)?.to_owned())
            }
            ("POST", "/v1/token") => {
                request.field("scope").filter(|it| has_scope(it))?;
                request.has(&[
                    ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
                    ("requested_token_type", "urn:ietf:params:oauth:token-type:access_token"),
                    ("subject_token_type", "urn:ietf:params:oauth:token-type:jwt"),
                ])?;
                let audience = request
                    .field("audience")
                    .filter(|it| it == GKE || *it == format!("//iam.googleapis.com/{PROVIDER}"))?;
                granted(account_in(
                    &request.field("subject_token")?,
                    if audience == GKE { "p.svc.id.goog" } else { &audience },
                )?)
            }
            ("POST", path) if path.ends_with(":generateAccessToken") => {
                let email = path
                    .strip_prefix("/v1/projects/-/serviceAccounts/")?
                    .strip_suffix(":generateAccessToken")?;
                request.json()?["scope"][0].as_str().filter(|it| has_scope(it))?;
                let token = if email.starts_with("remote@") {
                    remote.get()?.clone()
                } else {
                    format!("{}-as-{email}", request.bearer()?)
                };
                Some(json!({ "accessToken": token, "expireTime": "2099-01-01T00:00:00Z" }))
            }
            ("POST", path)
                if path == format!("/v1/{KEY}:decrypt") && request.bearer()? != "node" =>
            {
                Some(json!({ "plaintext": backwards(&request.json()?["ciphertext"], &BASE64)? }))
            }
            ("GET", "/v1/projects/p/locations/l/clusters/c")
                if request.bearer()? == remote.get()? =>
            {
                let (server, authority) = own_cluster();
                Some(
                    json!({ "endpoint": server.strip_prefix("https://"), "masterAuth": { "clusterCaCertificate": authority } }),
                )
            }
            ("GET", path) => objects(request, path.strip_prefix("/files/")?),
            _ => None,
        }
    })
}

/// One object, which holds the name of whoever reads it.
fn objects(request: &Request, name: &str) -> Option<Value> {
    let who = request.bearer()?;
    let listing = "<ListBucketResult><Contents><Key>a</Key><ETag>1</ETag><Size>9</Size></Contents></ListBucketResult>";
    Some(
        if name.is_empty() { request.has(&[("list-type", "2")]).map(|()| listing)? } else { who }
            .into(),
    )
}

fn reader(world: &World, cloud: &Server, name: &str, login: &str) -> String {
    world.source(
        "Bucket",
        name,
        &format!(
            "provider: gcp, endpoint: '{}', insecure: true, bucketName: files, {login}",
            cloud.address()
        ),
    );
    world.files(&world.fetched("Bucket", name)).remove("a").unwrap()
}

#[test]
fn a_service_account_reaches_the_registry_storage_kms_and_gke() {
    let Some(registry) = Registry::start() else { return };
    let remote = Arc::<OnceLock<_>>::default();
    let cloud = google(None, remote.clone());
    let secret = stand_in::encrypted_for("gcp_kms", json!({ "resource_id": KEY }), &BASE64);
    let site = Site::in_world(
        stand_in::world(&cloud, &[registry.server.address()], &[]),
        &[("app/s.yaml", &secret)],
    );
    site.account("direct", "");
    site.account("outside", &format!("gcp.auth.fluxcd.io/workload-identity-provider: {PROVIDER}, iam.gke.io/gcp-service-account: a@p.test"));
    assert_eq!(reader(&site, &cloud, "direct", "serviceAccountName: direct"), "direct");
    assert_eq!(
        reader(&site, &cloud, "outside", "serviceAccountName: outside"),
        "outside-as-a@p.test"
    );

    registry.push_files("latest", &[("a", "one")]);
    registry.push_chart(&site.repository, "1.0.0");
    registry.require("oauth2accesstoken:direct");
    site.source(
        OCI,
        "app",
        &format!(
            "url: '{}', insecure: true, provider: gcp, serviceAccountName: direct",
            registry.url("app")
        ),
    );
    site.fetched(OCI, "app");
    registry.require("oauth2accesstoken:node");
    site.source(
        "HelmRepository",
        "cloud",
        &format!("url: '{}', type: oci, insecure: true, provider: gcp", registry.url("charts")),
    );
    site.source(
        "HelmChart",
        "app",
        "chart: objects, sourceRef: {kind: HelmRepository, name: cloud}",
    );
    site.fetched("HelmChart", "app");

    site.sync("app", "decryption: {provider: sops}");
    assert_contains(
        site.world
            .until_object("Kustomization", "app", |it| it.is("Ready", "False"))
            .message("Ready"),
        &[KEY, "400 Bad Request"],
    );
    site.sync("app", "decryption: {provider: sops, serviceAccountName: direct}");
    site.has_decrypted();

    remote.set(site.remote_token()).unwrap();
    site.account("deployer", "iam.gke.io/gcp-service-account: remote@p.test");
    site.config_map("cluster", json!({ "provider": "gcp", "cluster": "projects/p/locations/l/clusters/c", "serviceAccountName": "deployer" }));
    site.assert_deploys_as_remote();
}

#[test]
fn a_key_logs_in_and_only_the_controllers_own_file_may_name_a_token_file() {
    let (key, bench) = (RsaKey::new(), Bench::new());
    let cloud = google(Some(key.clone()), Arc::default());
    let external = json!({ "type": "external_account", "audience": format!("//iam.googleapis.com/{PROVIDER}"),
        "token_url": format!("{}/v1/token", cloud.url), "credential_source": { "file": bench.file("token") } });
    bench.write("own.json", external.to_string());
    let world = stand_in::world(
        &cloud,
        &[],
        &[format!("GOOGLE_APPLICATION_CREDENTIALS={}", bench.file("own.json").display())],
    );
    world.account("pod", "");
    bench.write(
        "token",
        world
            .run(&format!("kubectl create token pod --audience //iam.googleapis.com/{PROVIDER}"))
            .stdout(),
    );
    assert_eq!(reader(&world, &cloud, "own", "suspend: false"), "pod");

    let account = json!({ "type": "service_account", "client_email": "key@p.test", "private_key": key.private, "token_uri": format!("{}/token", cloud.url) });
    world.secret("key", &[("serviceaccount", format!("\u{FEFF}{account}\r\n"))]);
    assert_eq!(reader(&world, &cloud, "key", "secretRef: {name: key}"), "key@p.test");
    world.secret("key", &[("serviceaccount", external.to_string())]);
    assert_contains(
        world.request("Bucket", "key", &[]).message("Ready"),
        &["has no service account's key"],
    );
}
