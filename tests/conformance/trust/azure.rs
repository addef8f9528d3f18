//! Azure's identities, against a stand-in.

use std::sync::{Arc, OnceLock};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD as BASE64, URL_SAFE_NO_PAD};
use serde_json::{Value, json};

use super::stand_in::{self, RsaKey, account_in, backwards, own_cluster, part};
use super::{GIT, OCI, challenge};
use crate::support::http::{Request, Response, Server, basic};
use crate::support::{Bench, Git, Registry, World, assert_contains};
use crate::sync::Site;

const IDENTITY: &str =
    "azure.workload.identity/tenant-id: tenant, azure.workload.identity/client-id: client";
const AKS: &str =
    "/subscriptions/s/resourceGroups/g/providers/Microsoft.ContainerService/managedClusters/c";

/// Its tokens are WHO|RESOURCE. That for AKS is `remote`.
fn azure(key: Option<RsaKey>, remote: Arc<OnceLock<String>>) -> Server {
    stand_in::serve(move |request| {
        let token = |who: &str, resource: &str| match resource {
            "6dae42f8-4368-4678-94ff-3960e28e3630" => remote.get().cloned(),
            _ => Some(format!("{who}|{resource}")),
        };
        match (&*request.method, &*request.path) {
            ("POST", "/tenant/oauth2/v2.0/token") => {
                request.has(&[("grant_type", "client_credentials"), ("client_id", "client")])?;
                let who =
                    request.field("client_secret").or_else(|| asserted(request, key.as_ref()))?;
                let token = token(&who, request.field("scope")?.strip_suffix("/.default")?)?;
                Some(json!({ "token_type": "Bearer", "expires_in": 3599, "access_token": token }))
            }
            ("GET", "/metadata/identity/oauth2/token") => {
                request
                    .has(&[("api-version", "2018-02-01")])
                    .and(request.header("metadata").filter(|it| *it == "true"))?;
                let token = token(
                    &request.field("client_id").unwrap_or("node".into()),
                    &request.field("resource")?,
                )?;
                Some(json!({ "token_type": "Bearer", "expires_in": "3599", "access_token": token }))
            }
            ("POST", "/keys/sops/1/decrypt") => {
                let body = request.json().filter(|it| {
                    it["alg"] == "RSA-OAEP-256" && request.field("api-version").is_some()
                })?;
                request
                    .bearer()?
                    .strip_suffix("|https://vault.azure.net")
                    .filter(|who| *who != "node")?;
                Some(json!({ "value": backwards(&body["value"], &URL_SAFE_NO_PAD)? }))
            }
            ("POST", path) if path.strip_suffix("/listClusterUserCredential") == Some(AKS) => {
                request.field("api-version").and(request.header("content-length"))?;
                request.bearer().filter(|it| {
                    *it == format!("tenant|http://{}", request.header("host").unwrap())
                })?;
                let (server, authority) = own_cluster();
                let config = json!({ "clusters": [{ "cluster": { "server": server, "certificate-authority-data": authority } }] });
                Some(
                    json!({ "kubeconfigs": [{ "name": "clusterUser", "value": BASE64.encode(config.to_string()) }] }),
                )
            }
            ("GET", path) => blobs(request, path.strip_prefix("/account/files")?),
            _ => None,
        }
    })
}

/// Who a client assertion stands for: a ServiceAccount, or the holder of `key`.
fn asserted(request: &Request, key: Option<&RsaKey>) -> Option<String> {
    request.has(&[(
        "client_assertion_type",
        "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
    )])?;
    let token = request.field("client_assertion")?;
    account_in(&token, "api://AzureADTokenExchange").or_else(|| {
        let (claims, bench) = (key?.claims(&token)?, Bench::new());
        bench.write("crt", &key?.certificate);
        let thumbprint = URL_SAFE_NO_PAD.encode(
            bench.attempt("openssl x509 -in crt -outform DER | openssl sha1 -binary").stdout,
        );
        let is_right = claims["aud"]
            == format!("http://{}{}", request.header("host")?, request.path)
            && [&claims["iss"], &claims["sub"]] == ["client"; 2]
            && claims["jti"].is_string()
            && part(&token, 0)?["x5t"] == thumbprint;
        is_right.then(|| "certificate".to_owned())
    })
}

/// Two pages of one blob each. A blob holds the name of whoever reads it.
fn blobs(request: &Request, blob: &str) -> Option<Value> {
    let who = request
        .header("x-ms-version")
        .and(request.bearer())?
        .strip_suffix("|https://storage.azure.com")?;
    if !blob.is_empty() {
        return Some(who.into());
    }
    request.has(&[("restype", "container"), ("comp", "list")])?;
    let (name, next) =
        if request.has(&[("marker", "2!a b")]).is_some() { ("b c", "") } else { ("a", "2!a b") };
    let properties = "<Properties><Etag>0x1</Etag><Content-Length>9</Content-Length></Properties>";
    Some(format!("\u{FEFF}<EnumerationResults><Blobs><Blob><Name>{name}</Name>{properties}</Blob></Blobs><NextMarker>{next}</NextMarker></EnumerationResults>").into())
}

fn bucket(world: &World, cloud: &Server, name: &str, login: &str) {
    world.source(
        "Bucket",
        name,
        &format!("provider: azure, endpoint: '{}/account', bucketName: files, {login}", cloud.url),
    );
}

#[test]
fn a_service_account_reaches_acr_devops_blobs_key_vault_and_aks() {
    let Some(registry) = Registry::start() else { return };
    let (remote, git) = (Arc::<OnceLock<_>>::default(), Git::serve());
    let cloud = azure(None, remote.clone());
    let world = stand_in::world(&cloud, &[registry.server.address(), git.server.address()], &[]);
    world.account("tenant", IDENTITY);

    let refresh =
        format!("eyJhbGciOiJSUzI1NiJ9.{}.c2ln", URL_SAFE_NO_PAD.encode(r#"{"exp":4000000000}"#));
    registry.push_files("latest", &[("a", "one")]);
    registry.server.intercept(move |request, usual| {
        let token = "tenant|https://containerregistry.azure.net";
        let fields = [
            ("grant_type", "access_token"),
            ("service", request.header("host").unwrap()),
            ("access_token", token),
        ];
        match request.header("authorization") {
            Some(found)
                if found == basic(&format!("00000000-0000-0000-0000-000000000000:{refresh}")) =>
            {
                usual(request)
            }
            None if request.path == "/oauth2/exchange" && request.has(&fields).is_some() => {
                Response::ok(json!({ "refresh_token": refresh }).to_string())
            }
            _ => challenge(),
        }
    });
    world.source(
        OCI,
        "app",
        &format!(
            "url: '{}', insecure: true, provider: azure, serviceAccountName: tenant",
            registry.url("app")
        ),
    );
    world.fetched(OCI, "app");

    bucket(&world, &cloud, "files", "serviceAccountName: tenant");
    assert_eq!(
        json!(world.files(&world.fetched("Bucket", "files"))),
        json!({ "a": "tenant", "b c": "tenant" })
    );

    remote.set(world.remote_token()).unwrap();
    world.config_map(
        "cluster",
        json!({ "provider": "azure", "cluster": AKS, "serviceAccountName": "tenant" }),
    );
    world.assert_deploys_as_remote();

    let key = json!({ "vault_url": cloud.url, "name": "sops", "version": "1" });
    git.commit(&[("app/s.yaml", &stand_in::encrypted_for("azure_kv", key, &URL_SAFE_NO_PAD))]);
    git.server.require("Bearer tenant|499b84ac-1321-427f-aa17-267ca6975798");
    world.source(
        GIT,
        "repo",
        &format!("url: '{}', provider: azure, serviceAccountName: tenant", git.url),
    );
    let site = Site { world, git };
    site.sync("app", "decryption: {provider: sops}");
    assert_contains(
        &site.failed("app", "BuildFailed"),
        &["the Azure Key Vault key sops", "400 Bad Request"],
    );
    site.sync("app", "decryption: {provider: sops, serviceAccountName: tenant}");
    site.has_decrypted();
    site.secret(
        "keys",
        &[("sops.azure-kv", "\u{FEFF}tenant: tenant\r\nappId: client\r\npassword: sesame\r\n")],
    );
    site.sync("app", "decryption: {provider: sops, secretRef: {name: keys}}");
    site.has_decrypted();
    site.assert_untold("Kustomization", "sesame");
}

#[test]
fn a_secret_the_pod_or_the_node_logs_in_and_a_token_goes_only_to_azure() {
    let (key, bench) = (RsaKey::new(), Bench::new());
    let cloud = azure(Some(key.clone()), Arc::default());
    let reader = |world: &World, name: &str, login: &str| {
        bucket(world, &cloud, name, login);
        world.files(&world.fetched("Bucket", name)).remove("a").unwrap()
    };
    let world = stand_in::world(&cloud, &[], &[]);
    let (application, both) = (
        [("tenantId", "tenant"), ("clientId", "client\n")],
        format!("{}{}", key.certificate, key.private),
    );
    for (who, entries) in [
        ("sesame", [&application[..], &[("clientSecret", "sesame")]].concat()),
        ("certificate", [&application[..], &[("clientCertificate", &both)]].concat()),
        ("managed", vec![("clientId", "managed")]),
    ] {
        world.secret(who, &entries);
        assert_eq!(reader(&world, who, &format!("secretRef: {{name: {who}}}")), who);
    }
    assert_eq!(reader(&world, "node", "suspend: false"), "node");

    let stranger = Server::start(None, |_| Response::bare(500));
    bucket(&world, &stranger, "elsewhere", "suspend: false");
    world.source(GIT, "elsewhere", &format!("url: '{}', provider: azure", stranger.url));
    world.source(
        OCI,
        "elsewhere",
        &format!("url: 'oci://{}/a', insecure: true, provider: azure", stranger.address()),
    );
    ["Bucket", GIT, OCI]
        .iter()
        .for_each(|kind| _ = world.failed(kind, "elsewhere", "gets no token"));
    assert!(stranger.requests().is_empty());

    world.account("pod", "");
    bench.write(
        "token",
        world.run("kubectl create token pod --audience api://AzureADTokenExchange").stdout(),
    );
    let variables = [
        "AZURE_TENANT_ID=tenant",
        "AZURE_CLIENT_ID=client",
        &format!("AZURE_FEDERATED_TOKEN_FILE={}", bench.file("token").display()),
    ];
    assert_eq!(
        reader(
            &stand_in::world(&cloud, &[], &variables.map(str::to_owned)),
            "own",
            "suspend: false"
        ),
        "pod"
    );
}
