//! A GitHub App's token for one installation.

use jsonwebtoken::{Algorithm, Header};
use pawl_base::tls::{Identity, Trust};
use pawl_base::{Expiring, ReconcileError};
use serde::Serialize;
use serde_json::json;

use crate::request::lacks;
use crate::{Caller, Credentials, Request, jwt, required};

#[derive(Serialize)]
pub struct App {
    pub id: String,
    /// RSA, in PEM.
    pub key: String,
    /// The API's URL. Default: that of github.com.
    pub base: Option<String>,
    pub installation: Installation,
    pub trust: Trust,
    pub certificate: Option<Identity>,
}

#[derive(Serialize)]
pub enum Installation {
    Id(String),
    /// The organization or user that has installed the App.
    Owner(String),
}

/// What the App itself logs in with. `None` if `key` is not an RSA key in PEM.
pub fn proof(id: &str, key: &str) -> Option<String> {
    jwt::sign(&Header::new(Algorithm::RS256), json!({ "iss": id }), key)
}

impl Credentials for App {
    type Token = String;

    fn needs_identity(&self) -> bool {
        false
    }

    async fn issue(&self, caller: &Caller) -> Result<Expiring<String>, ReconcileError> {
        let unusable =
            || ReconcileError::authentication("githubAppPrivateKey is not an RSA key in PEM");
        let proof = proof(&self.id, &self.key).ok_or_else(unusable)?;
        let api = |path: &[&str]| {
            let request =
                Request::to(self.base.as_deref().unwrap_or("https://api.github.com"), path)?;
            request.secured(self.trust.clone(), self.certificate.clone()).bearer(&proof)
        };
        let id = match &self.installation {
            Installation::Id(id) => id.clone(),
            Installation::Owner(owner) => {
                let found = match caller.json(api(&["orgs", owner, "installation"])?).await {
                    Err(_) => caller.json(api(&["users", owner, "installation"])?).await,
                    found => found,
                };
                found.map_err(|it| {
                    it.during(format!("cannot find the App's installation for {owner}"))
                })?["id"]
                    .to_string()
            }
        };
        let answer = caller
            .json(api(&["app", "installations", &id, "access_tokens"])?.json(&json!({})))
            .await;
        let answer = answer.map_err(|error| error.during("cannot log in as the GitHub App"))?;
        let until = required(&answer, "/expires_at")?.parse().map_err(|_| lacks("expires_at"))?;
        Ok(Expiring { value: required(&answer, "/token")?.to_owned(), until })
    }
}
