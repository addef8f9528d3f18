//! Google Cloud: access tokens from a key, from workload identity federation, or from the metadata server.

use jsonwebtoken::{Algorithm, Header};
use pawl_base::{Expiring, ReconcileError};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::kubernetes::AccountToken;
use crate::request::lacks;
use crate::{Account, Caller, Credentials, Request, decoded, file_in, jwt, required, variable};

const SCOPES: [&str; 2] = [
    "https://www.googleapis.com/auth/cloud-platform",
    "https://www.googleapis.com/auth/userinfo.email",
];
const TOKEN_URL: &str = "https://oauth2.googleapis.com/token";

/// An access token. Without a key, it is that of the caller's identity.
#[derive(Serialize)]
pub struct AccessToken<'a>(pub Option<&'a Key>);

/// A credentials file that is complete in itself. Other types name files and URLs, which a tenant must not make us read.
#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Key {
    ServiceAccount {
        client_email: String,
        private_key: String,
        private_key_id: Option<String>,
        token_uri: Option<String>,
    },
    AuthorizedUser {
        client_id: String,
        client_secret: String,
        refresh_token: String,
        token_uri: Option<String>,
    },
}

/// The controller's own credentials file, for federation from a cluster outside Google Cloud.
#[derive(Deserialize)]
struct ExternalAccount {
    audience: String,
    token_url: String,
    service_account_impersonation_url: Option<String>,
    credential_source: TokenFile,
}

#[derive(Deserialize)]
struct TokenFile {
    file: String,
}

/// A service's URL, which gcloud's variable can replace.
pub fn endpoint(service: &str) -> String {
    let given = variable(&format!("CLOUDSDK_API_ENDPOINT_OVERRIDES_{}", service.to_uppercase()));
    given.unwrap_or_else(|| format!("https://{service}.googleapis.com"))
}

impl Key {
    /// The parser's error is dropped, since it could quote the key.
    pub fn read(content: &[u8]) -> Option<Self> {
        serde_json::from_str(&pawl_yaml::decode_text(content).ok()?).ok()
    }

    async fn exchange(&self, caller: &Caller) -> Result<Expiring<String>, ReconcileError> {
        let (Self::ServiceAccount { token_uri, .. } | Self::AuthorizedUser { token_uri, .. }) =
            self;
        let url = token_uri.as_deref().unwrap_or(TOKEN_URL);
        let request = match self {
            Self::ServiceAccount { client_email, private_key, private_key_id, .. } => {
                let header =
                    Header { kid: private_key_id.clone(), ..Header::new(Algorithm::RS256) };
                let claims = json!({ "iss": client_email, "scope": SCOPES.join(" "), "aud": url });
                let unusable =
                    || ReconcileError::authentication("private_key is not an RSA key in PEM");
                let assertion = jwt::sign(&header, claims, private_key).ok_or_else(unusable)?;
                Request::to(url, &[])?.form(&[
                    ("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"),
                    ("assertion", &assertion),
                ])
            }
            Self::AuthorizedUser { client_id, client_secret, refresh_token, .. } => {
                Request::to(url, &[])?.form(&[
                    ("grant_type", "refresh_token"),
                    ("client_id", client_id),
                    ("client_secret", client_secret),
                    ("refresh_token", refresh_token),
                ])
            }
        };
        caller
            .access_token(request)
            .await
            .map_err(|error| error.during("cannot log in to Google Cloud"))
    }
}

impl Credentials for AccessToken<'_> {
    type Token = String;

    fn needs_identity(&self) -> bool {
        self.0.is_none()
    }

    async fn issue(&self, caller: &Caller) -> Result<Expiring<String>, ReconcileError> {
        if let Some(key) = self.0 {
            return key.exchange(caller).await;
        } else if let Some(account) = caller.account().await? {
            return of_account(caller, account).await;
        }
        let Some(file) = file_in("GOOGLE_APPLICATION_CREDENTIALS").await? else {
            let token =
                caller.access_token(metadata("instance/service-accounts/default/token")?).await;
            return token.map_err(|error| {
                error.during("cannot get a token from Google Cloud's metadata server")
            });
        };
        if let Some(key) = Key::read(file.as_bytes()) {
            return key.exchange(caller).await;
        }
        let unusable = |why: &dyn std::fmt::Display| {
            ReconcileError::authentication(format!(
                "cannot use GOOGLE_APPLICATION_CREDENTIALS: {why}"
            ))
        };
        let external: ExternalAccount = serde_json::from_str(&file).map_err(|_| {
            unusable(&"it is neither a key, nor an external account with a token file")
        })?;
        let token = tokio::fs::read_to_string(&external.credential_source.file)
            .await
            .map_err(|it| unusable(&it))?;
        let next = external
            .service_account_impersonation_url
            .map(|url| Request::to(&url, &[]))
            .transpose()?;
        federate(
            caller,
            Request::to(&external.token_url, &[])?,
            (&external.audience, token.trim()),
            next,
        )
        .await
    }
}

async fn of_account(
    caller: &Caller,
    account: &Account,
) -> Result<Expiring<String>, ReconcileError> {
    let (pool, audience) = match account.annotation("gcp.auth.fluxcd.io/workload-identity-provider")
    {
        Some(provider) => {
            (format!("//iam.googleapis.com/{provider}"), format!("//iam.googleapis.com/{provider}"))
        }
        None => {
            let ask = async |path| {
                let not_gke =
                    "the ServiceAccount names no workload identity provider, and this is not GKE";
                caller.text(metadata(path)?).await.map_err(|error| error.during(not_gke))
            };
            let project = ask("project/project-id").await?;
            let location = ask("instance/attributes/cluster-location").await?;
            let name = ask("instance/attributes/cluster-name").await?;
            let issuer = format!(
                "https://container.googleapis.com/v1/projects/{project}/locations/{location}/clusters/{name}"
            );
            (
                format!("{project}.svc.id.goog"),
                format!("identitynamespace:{project}.svc.id.goog:{issuer}"),
            )
        }
    };
    let token = caller.token(&AccountToken::for_audience(&pool)).await?;
    let next = account.annotation("iam.gke.io/gcp-service-account").map(|email| {
        let call = format!("{email}:generateAccessToken");
        Request::to(&endpoint("iamcredentials"), &["v1", "projects", "-", "serviceAccounts", &call])
    });
    federate(
        caller,
        Request::to(&endpoint("sts"), &["v1", "token"])?,
        (&audience, &token),
        next.transpose()?,
    )
    .await
}

/// Trades a Kubernetes token for Google's, and that for a service account's if `impersonation` is given.
async fn federate(
    caller: &Caller,
    sts: Request,
    (audience, token): (&str, &str),
    impersonation: Option<Request>,
) -> Result<Expiring<String>, ReconcileError> {
    let request = sts.form(&[
        ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
        ("audience", audience),
        ("scope", &SCOPES.join(" ")),
        ("requested_token_type", "urn:ietf:params:oauth:token-type:access_token"),
        ("subject_token_type", "urn:ietf:params:oauth:token-type:jwt"),
        ("subject_token", token),
    ]);
    let federated = caller
        .access_token(request)
        .await
        .map_err(|it| it.during(format!("cannot federate with {audience}")))?;
    let Some(request) = impersonation else { return Ok(federated) };
    let answer =
        caller.json(request.json(&json!({ "scope": SCOPES })).bearer(&federated.value)?).await;
    let answer =
        answer.map_err(|error| error.during("cannot act as the Google service account"))?;
    let until = required(&answer, "/expireTime")?.parse().map_err(|_| lacks("expireTime"))?;
    Ok(Expiring { value: required(&answer, "/accessToken")?.to_owned(), until })
}

fn metadata(path: &str) -> Result<Request, ReconcileError> {
    let host = variable("GCE_METADATA_HOST").unwrap_or("169.254.169.254".to_owned());
    Request::to(&format!("http://{host}/computeMetadata/v1/{path}"), &[])?
        .on_node()
        .header("metadata-flavor", "Google")
}

impl Caller {
    /// A GKE cluster's address and authority.
    pub(crate) async fn describe_gke(
        &self,
        name: &str,
    ) -> Result<(String, Vec<u8>), ReconcileError> {
        let path = Vec::from_iter(["v1"].into_iter().chain(name.split('/')));
        if !matches!(path[..], [_, "projects", _, "locations", _, "clusters", _]) {
            return Err(ReconcileError::authentication(
                "cluster must be projects/PROJECT/locations/LOCATION/clusters/NAME",
            ));
        }
        let token = self.token(&AccessToken(None)).await?;
        let answer = self.json(Request::to(&endpoint("container"), &path)?.bearer(&token)?).await?;
        Ok((
            required(&answer, "/endpoint")?.to_owned(),
            decoded(&answer, "/masterAuth/clusterCaCertificate")?,
        ))
    }
}
