//! SOPS with the real Vault's transit engine.

use serde_json::json;

use super::stand_in::part;
use super::start;
use crate::support::http::Server;
use crate::support::{Bench, assert_contains, clouds};
use crate::sync::Site;

#[test]
#[ignore = "needs Vault: make test-clouds"]
fn a_token_or_a_service_account_opens_a_file_and_the_controllers_token_stays_at_home() {
    let args = "server -dev -dev-no-store-token -dev-root-token-id=root -dev-listen-address=127.0.0.1:PORT";
    let (process, bench) = (clouds::serve("vault", args, "/v1/sys/health"), Bench::new());
    let [home, other] = [(); 2].map(|()| Server::before(&process.address));
    let login = format!("VAULT_ADDR={} VAULT_TOKEN=root", home.url);
    let vault =
        |line: &str| bench.run(&format!("{login} {} {line}", clouds::program("vault").display()));
    vault("secrets enable -path team/transit transit");
    vault("write -f team/transit/keys/sops");
    vault(
        r#"policy write sops - <<<'path "team/transit/decrypt/sops" { capabilities = ["update"] }'"#,
    );
    let encrypt = |server: &Server| {
        bench.sops(&login, &format!("--hc-vault-transit {}/v1/team/transit/keys/sops", server.url))
    };
    let flags = login.split(' ').chain(["--sops-vault-configmap=vaults"]).map(str::to_owned);
    let site = Site::in_world(start(flags), &[("app/s.yaml", &encrypt(&home))]);
    site.sync("app", "decryption: {provider: sops}");
    site.has_decrypted();

    let elsewhere = encrypt(&other);
    other.requests();
    site.push(&[("app/s.yaml", &elsewhere)]);
    assert_contains(
        &site.failed("app", "BuildFailed"),
        &["neither in --sops-vault-configmap nor VAULT_ADDR"],
    );
    assert!(other.requests().is_empty());

    let token = vault("token create -policy sops -field token");
    site.secret("keys", &[("sops.vault-token", format!("{token}\r\n"))]);
    site.sync("app", "decryption: {provider: sops, secretRef: {name: keys}}");
    site.has_decrypted();
    vault(&format!("token revoke {token}"));
    assert_contains(
        site.request("Kustomization", "app", &[]).message("Ready"),
        &["the Vault key sops", "403 Forbidden"],
    );
    site.assert_untold("Kustomization", &token);

    // Vault checks the ServiceAccount's token against the cluster's keys.
    let issuer = part(&site.remote_token(), 1).unwrap()["iss"].take();
    let keys = site.run("kubectl get --raw /openid/v1/jwks").stdout();
    let keys = Server::start(None, move |_| crate::support::http::Response::ok(keys.clone()));
    vault("auth enable jwt");
    vault(&format!("write auth/jwt/config jwks_url={} bound_issuer={issuer}", keys.url));
    let (role, subject) = (format!("{}_remote", site.namespace), site.subject("remote"));
    vault(&format!(
        "write auth/jwt/role/{role} role_type=jwt user_claim=sub bound_subject={subject} bound_audiences={} policies=sops",
        other.url
    ));
    site.config_map("vaults", json!({ "config.yaml": format!("instances: [{{address: '{}', loginPath: auth/jwt/login}}]", other.url) }));
    site.account("stranger", "");
    site.sync("app", "decryption: {provider: sops, serviceAccountName: stranger}");
    assert_contains(
        &site.failed("app", "BuildFailed"),
        &["cannot log in under the role", "_stranger"],
    );
    site.sync("app", "decryption: {provider: sops, serviceAccountName: remote}");
    site.has_decrypted();
}
