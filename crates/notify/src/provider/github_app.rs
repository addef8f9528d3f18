//! Trades a GitHub App's key for a token.

use pawl_api::notification::ProviderType;
use pawl_identity::github::proof;
use serde_json::json;

use super::endpoint::value;
use super::repository::Repository;
use super::{Client, Endpoint, Failure, Request};

/// Does nothing unless the Provider is for GitHub, and its Secret is that of an App.
pub(super) async fn sign_in(
    client: &Client,
    kind: ProviderType,
    endpoint: &mut Endpoint,
) -> Result<(), Failure> {
    use ProviderType::{GitHub, GitHubDispatch, GitHubPullRequestComment};
    let text = |name| value(&endpoint.secret, name);
    let is_wanted = matches!(kind, GitHub | GitHubDispatch | GitHubPullRequestComment)
        && endpoint.token_or_password().is_err();
    let Some(id) = text("githubAppID").filter(|_| is_wanted) else { return Ok(()) };
    let proof = text("githubAppPrivateKey").and_then(|key| proof(&id, &key));
    let proof = proof.ok_or_else(|| {
        endpoint.secret.fault("needs the App's RSA key, as GitHub gives it, in githubAppPrivateKey")
    })?;
    let base = text("githubAppBaseURL").unwrap_or("https://api.github.com".to_owned()).parse();
    let api = Request::get(
        base.map_err(|_| endpoint.secret.fault("has a githubAppBaseURL that is not a URL"))?,
    )
    .bearer(&*proof);
    let installation = match text("githubAppInstallationID") {
        Some(id) => id,
        None => {
            let repository = Repository::of(endpoint)?;
            let (owner, name) = repository.owner_and_name()?;
            client.send(api.clone().below(&["repos", owner, name, "installation"])).await?["id"]
                .to_string()
        }
    };
    let granted = client
        .send(
            api.clone()
                .below(&["app", "installations", &installation, "access_tokens"])
                .posting(&json!({})),
        )
        .await?;
    endpoint.token = Some(
        granted["token"].as_str().ok_or(Failure::again("GitHub gave the App no token"))?.to_owned(),
    );
    if kind == GitHubPullRequestComment {
        endpoint.app_login =
            client.send(api.below(&["app"])).await?["slug"].as_str().map(|it| format!("{it}[bot]"));
    }
    Ok(())
}
