//! Whose identity an object gets, and what needs no cloud: GitHub Apps, LDAP, plain Kubernetes tokens, the shared age key.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::json;

use super::stand_in::{self, RsaKey, own_cluster, part};
use super::{GIT, start};
use crate::support::http::{Response, Server, basic};
use crate::support::{Bench, Git, World, assert_contains, yaml};
use crate::sync::Site;

const BUCKET: &str = "Bucket";
const ROLE: &str = "eks.amazonaws.com/role-arn: 'arn:aws:iam::123456789012:role/reader'";

fn keys_in_xml(id: &str, secret: &str) -> String {
    format!(
        "<Response><Result><Credentials><AccessKeyId>{id}</AccessKeyId><SecretAccessKey>{secret}</SecretAccessKey>\
         <SessionToken>session</SessionToken><Expiration>2099-01-01T00:00:00Z</Expiration></Credentials></Result></Response>"
    )
}

/// An STS whose key IDs are NAMESPACE.NAME, a node, a pod's agent, and a bucket whose one object is the reader's key ID.
fn aws() -> Server {
    stand_in::serve(|request| {
        let keys = |id: &str| json!({ "AccessKeyId": id, "SecretAccessKey": "s", "Token": "t", "Expiration": "2099-01-01T00:00:00Z" });
        let has_session = request.header("x-aws-ec2-metadata-token") == Some("session");
        match (&*request.method, &*request.path) {
            ("POST", "/") if request.has(&[("Action", "AssumeRoleWithLDAPIdentity"), ("LDAPPassword", "a&b c")]).is_some() => {
                Some(keys_in_xml(&request.field("LDAPUsername")?, "s").into())
            }
            ("POST", "/") => {
                let claims = part(&request.field("WebIdentityToken")?, 1).filter(|it| it["aud"] == json!(["sts.amazonaws.com"]))?;
                Some(keys_in_xml(&claims["sub"].as_str()?.replace("system:serviceaccount:", ""), "s").into())
            }
            ("PUT", "/latest/api/token") => request.header("x-aws-ec2-metadata-token-ttl-seconds").map(|_| "session".into()),
            ("GET", "/latest/meta-data/iam/security-credentials/") if has_session => Some("role".into()),
            ("GET", "/latest/meta-data/iam/security-credentials/role") if has_session => Some(keys("node")),
            ("GET", "/agent") if request.header("authorization")? == "the pod's token" => Some(keys("pod")),
            ("GET", "/files/") => Some("<ListBucketResult><Contents><Key>a</Key><Size>9</Size></Contents></ListBucketResult>".into()),
            ("GET", "/files/a") => {
                request.header("x-amz-security-token")?;
                Some(request.header("authorization")?.split(['=', '/']).nth(1)?.into())
            }
            _ => None,
        }
    })
}

fn bucket(world: &World, cloud: &Server, name: &str, spec: &str) {
    world.source(
        BUCKET,
        name,
        &format!(
            "provider: aws, endpoint: '{}', insecure: true, bucketName: files, {spec}",
            cloud.address()
        ),
    );
}

fn reader(world: &World, cloud: &Server, name: &str, spec: &str) -> String {
    bucket(world, cloud, name, spec);
    world.files(&world.fetched(BUCKET, name)).remove("a").unwrap()
}

#[test]
fn each_service_account_has_its_own_cached_token_until_it_is_changed() {
    let cloud = aws();
    let world = stand_in::world(&cloud, &[], &[]);
    let logins = || cloud.requests().iter().filter(|it| it.method == "POST").count();
    for name in ["one", "two"] {
        world.account(name, ROLE);
        for bucket in ["first", "second"] {
            let found = reader(
                &world,
                &cloud,
                &format!("{name}-{bucket}"),
                &format!("serviceAccountName: {name}"),
            );
            assert_eq!(found, format!("{}:{name}", world.namespace));
        }
        assert_eq!(logins(), 1);
    }
    world.account("one", "");
    assert_contains(
        world.request(BUCKET, "one-first", &[]).message("Ready"),
        &["no annotation eks.amazonaws.com/role-arn"],
    );
    world.delete("ServiceAccount", "two");
    assert_contains(
        world.request(BUCKET, "two-first", &[]).message("Ready"),
        &["/two does not exist"],
    );
    assert_eq!(reader(&world, &cloud, "own", "suspend: false"), "node");

    let stranger = Server::start(None, |_| Response::bare(500));
    world.account("three", ROLE);
    bucket(
        &world,
        &cloud,
        "elsewhere",
        &format!("serviceAccountName: three, sts: {{provider: aws, endpoint: '{}'}}", stranger.url),
    );
    world.failed(BUCKET, "elsewhere", "is not AWS STS");
    assert!(stranger.requests().is_empty());

    world.secret("proxy", &[("address", &stranger.url)]);
    world.secret("authority", &[("ca.crt", crate::support::Certificates::new().read("ca.crt"))]);
    bucket(
        &world,
        &cloud,
        "tapped",
        "proxySecretRef: {name: proxy}, certSecretRef: {name: authority}",
    );
    world.failed(BUCKET, "tapped", "both a proxy and an authority");
    assert!(stranger.requests().is_empty());

    world.secret("ldap", &[("username", "alice"), ("password", "a&b c")]);
    let sts = format!(
        "provider: generic, sts: {{provider: ldap, endpoint: '{}', secretRef: {{name: ldap}}}}",
        cloud.url
    );
    assert_eq!(reader(&world, &cloud, "ldap", &sts), "alice");
}

#[test]
fn with_a_default_service_account_nothing_borrows_the_controllers_identity() {
    let (cloud, bench) = (aws(), Bench::new());
    bench.write("token", "the pod's token\n");
    let mut own = vec![
        format!("AWS_CONTAINER_CREDENTIALS_FULL_URI={}/agent", cloud.url),
        format!("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE={}", bench.file("token").display()),
        format!("VAULT_ADDR={}", cloud.url),
        "VAULT_TOKEN=the-controllers".to_owned(),
    ];
    assert_eq!(reader(&stand_in::world(&cloud, &[], &own), &cloud, "own", "suspend: false"), "pod");
    cloud.requests();

    own.push("--default-service-account=tenant".to_owned());
    let key = json!({ "vault_address": cloud.url, "engine_path": "transit", "key_name": "a" });
    let site = Site::in_world(
        stand_in::world(&cloud, &[], &own),
        &[("app/s.yaml", &stand_in::encrypted_for("hc_vault", key, &BASE64))],
    );
    bucket(&site, &cloud, "own", "suspend: false");
    site.world.failed(BUCKET, "own", "/tenant does not exist");
    site.secret("managed", &[("clientId", "the node's")]);
    site.source(
        BUCKET,
        "managed",
        &format!(
            "provider: azure, endpoint: '{}', bucketName: a, secretRef: {{name: managed}}",
            cloud.url
        ),
    );
    site.world.failed(BUCKET, "managed", "no object may use the controller's identity");
    site.sync("app", "decryption: {provider: sops}");
    assert_contains(
        &site.failed("app", "BuildFailed"),
        &["no object may use the controller's identity"],
    );
    site.config_map("cluster", json!({ "provider": "generic", "address": own_cluster().0 }));
    site.release("app", "kubeConfig: {configMapRef: {name: cluster}}");
    assert_contains(&site.unready("app", "RESTClientError"), &["/tenant does not exist"]);
    assert!(cloud.requests().is_empty());

    site.account("tenant", ROLE);
    assert_eq!(
        reader(&site, &cloud, "own", "suspend: false"),
        format!("{}:tenant", site.namespace)
    );
}

#[test]
fn the_feature_gate_can_forbid_the_identities_of_service_accounts() {
    let cloud = aws();
    let world = stand_in::world(
        &cloud,
        &[],
        &["--feature-gates=ObjectLevelWorkloadIdentity=false".to_owned()],
    );
    world.account("one", ROLE);
    bucket(&world, &cloud, "one", "serviceAccountName: one");
    world.failed(BUCKET, "one", "needs the feature gate");
    assert!(cloud.requests().is_empty());
}

#[test]
fn a_kubernetes_token_reaches_a_cluster_and_outlasts_what_it_deployed() {
    let (site, (address, authority)) = (Site::new(&[("README", "")]), own_cluster());
    let audience = part(&site.remote_token(), 1).unwrap()["aud"][0].take();
    let authority = String::from_utf8(BASE64.decode(authority).unwrap()).unwrap();
    let mut data = json!({ "provider": "generic", "address": address, "ca.crt": authority, "serviceAccountName": "remote" });
    site.config_map("cluster", data.clone());
    site.release("app", "kubeConfig: {configMapRef: {name: cluster}}");
    // By default the token is for the address, and this cluster takes only its own audience.
    site.until("app", |it| it.is("Ready", "False") && it.message("Ready").contains("Unauthorized"));
    data["audiences"] = format!("other\r\n{}\r\n", audience.as_str().unwrap()).into();
    site.config_map("cluster", data.clone());
    site.assert_deploys_as_remote();
    site.delete("HelmRelease", "app");
    site.await_gone("HelmRelease", "app");

    // Pruned together, the release is uninstalled while its way into the cluster still exists.
    let objects = [
        json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": "cluster" }, "data": data }),
        yaml("{apiVersion: v1, kind: ServiceAccount, metadata: {name: remote}}"),
        site.manifest("app", "kubeConfig: {configMapRef: {name: cluster}}"),
    ];
    site.push(&[
        ("app/all.yaml", &objects.map(|it| it.to_string()).join("\n---\n")),
        ("app/a.yaml", &crate::sync::map("a", "stays")),
    ]);
    site.sync("app", "{}");
    site.synced("app");
    site.ready("app");
    site.push(&[("app/all.yaml", "")]);
    // The uninstall is held at first, since its user cannot look for stored data.
    site.until_object("Kustomization", "app", |it| {
        it.message("Held").contains("/remote is needed by HelmRelease")
    });
    site.grant("remote", "secrets, configmaps, persistentvolumeclaims");
    crate::support::eventually("the prune", || {
        site.request("Kustomization", "app", &[]);
        (!site.exists("ServiceAccount", "remote")).then_some(())
    });
    assert!(site.revisions("app").is_empty());
}

#[test]
fn a_github_app_gets_one_token_for_many_fetches() {
    let (world, key, git) = (World::new(), RsaKey::new(), Git::serve());
    let public = key.clone();
    let github = stand_in::serve(move |request| {
        public.claims(request.bearer()?).filter(|it| it["iss"] == "7")?;
        match (&*request.method, &*request.path) {
            ("GET", "/api/v3/users/owner/installation") => Some(json!({ "id": 42 })),
            ("POST", "/api/v3/app/installations/42/access_tokens") => {
                Some(json!({ "token": "ghs_token", "expires_at": "2099-01-01T00:00:00Z" }))
            }
            _ => None,
        }
    });
    git.commit(&[("a", "one")]);
    git.server.require(&basic("x-access-token:ghs_token"));
    let (base, private) = (format!("{}/api/v3", github.url), key.private.replace('\n', "\r\n"));
    for installation in
        [("githubAppInstallationID", "42\n"), ("githubAppInstallationOwner", "owner")]
    {
        world.secret(
            "app",
            &[
                ("githubAppID", "7"),
                ("githubAppPrivateKey", &private),
                ("githubAppBaseURL", &base),
                installation,
            ],
        );
        world.source(
            GIT,
            "repo",
            &format!("url: '{}', provider: github, secretRef: {{name: app}}", git.url),
        );
        assert!((0..2).all(|_| world.request(GIT, "repo", &[]).is("Ready", "True")));
        assert_eq!(github.requests().iter().filter(|it| it.method == "POST").count(), 1);
    }
    world.assert_untold(GIT, "ghs_token");
    world.patch(GIT, "repo", "spec: {provider: generic}");
    world.failed(GIT, "repo", "set spec.provider: github");
}

#[test]
fn the_shared_age_key_serves_only_a_kustomization_that_asks_for_decryption_and_names_no_secret() {
    let bench = Bench::new();
    bench.run("age-keygen -o key");
    let secret = bench.sops("", "--age $(age-keygen -y key)");
    let site =
        Site::in_world(start(["--sops-age-secret=shared".to_owned()]), &[("app/s.yaml", &secret)]);
    site.secret("shared", &[("a.agekey", bench.read("key"))]);
    site.secret("own", &[("sops.vault-token", "a")]);
    site.sync("app", "{}");
    assert_contains(&site.failed("app", "BuildFailed"), &["is encrypted"]);
    site.sync("app", "decryption: {provider: sops, secretRef: {name: own}}");
    assert_contains(
        &site.failed("app", "BuildFailed"),
        &["no key opens it: it is encrypted for age1"],
    );
    site.sync("app", "decryption: {provider: sops}");
    site.has_decrypted();
}
