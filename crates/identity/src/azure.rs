//! Azure: tokens from Entra ID, and what they are traded for.

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::Method;
use jsonwebtoken::{Algorithm, Header};
use pawl_base::{Expiring, ReconcileError};
use serde::Serialize;
use serde_json::json;
use url::{Position, Url};

use crate::kubernetes::AccountToken;
use crate::request::lacks;
use crate::{Caller, Credentials, Password, Request, decoded, file_in, jwt, required, variable};

pub const STORAGE: &str = "https://storage.azure.com";
pub const DEVOPS: &str = "499b84ac-1321-427f-aa17-267ca6975798";
pub(crate) const AKS: &str = "6dae42f8-4368-4678-94ff-3960e28e3630";
const REGISTRY: &str = "https://containerregistry.azure.net";
const AKS_VERSION: (&str, &str) = ("api-version", "2024-02-01");

/// An access token for one of Azure's services.
#[derive(Serialize)]
pub struct Entra<'a> {
    pub resource: &'a str,
    /// Default: the caller's identity.
    pub login: Option<&'a Login>,
}

/// A login from a Secret.
#[derive(Serialize)]
pub enum Login {
    Application(Application),
    /// One of the node's identities, by its client ID.
    Managed(String),
}

#[derive(Serialize)]
pub struct Application {
    tenant: String,
    client: String,
    authority: Option<String>,
    proof: Proof,
}

#[derive(Serialize)]
enum Proof {
    Secret(String),
    /// With its key, in PEM.
    Certificate {
        pem: String,
        sends_chain: bool,
    },
    /// A token from an issuer that the application trusts.
    Assertion(String),
}

impl Login {
    /// Reads the fields that Flux takes, and those that `az ad sp create-for-rbac` prints.
    pub fn read(field: impl Fn(&str) -> Option<String>) -> Option<Self> {
        let field = |name| field(name).map(|it| it.trim().to_owned()).filter(|it| !it.is_empty());
        let either = |name, other| field(name).or_else(|| field(other));
        let client = either("clientId", "appId")?;
        let sends_chain = field("clientCertificateSendChain")
            .is_some_and(|it| it == "1" || it.eq_ignore_ascii_case("true"));
        let certificate =
            field("clientCertificate").map(|pem| Proof::Certificate { pem, sends_chain });
        let proof = either("clientSecret", "password").map(Proof::Secret).or(certificate);
        Some(match either("tenantId", "tenant").zip(proof) {
            Some((tenant, proof)) => Self::Application(Application {
                tenant,
                client,
                authority: field("authorityHost"),
                proof,
            }),
            None => Self::Managed(client),
        })
    }
}

impl Credentials for Entra<'_> {
    type Token = String;

    fn needs_identity(&self) -> bool {
        self.login.is_none()
    }

    fn is_the_nodes(&self) -> bool {
        matches!(self.login, Some(Login::Managed(_)))
    }

    async fn issue(&self, caller: &Caller) -> Result<Expiring<String>, ReconcileError> {
        let own = match self.login {
            Some(_) => None,
            None => application_of(caller).await?,
        };
        match (self.login, &own) {
            (Some(Login::Application(it)), _) | (None, Some(it)) => {
                let token = caller.access_token(it.request(caller, self.resource)?).await;
                token.map_err(|error| {
                    error.during(format!("cannot log in to Entra ID as {}", it.client))
                })
            }
            (Some(Login::Managed(client)), _) => {
                from_node(caller, self.resource, Some(client)).await
            }
            (None, None) => {
                from_node(caller, self.resource, variable("AZURE_CLIENT_ID").as_deref()).await
            }
        }
    }
}

async fn application_of(caller: &Caller) -> Result<Option<Application>, ReconcileError> {
    let (tenant, client, proof) = match caller.account().await? {
        Some(account) => {
            let tenant = account.require("azure.workload.identity/tenant-id")?.to_owned();
            let client = account.require("azure.workload.identity/client-id")?.to_owned();
            let token =
                caller.token(&AccountToken::for_audience("api://AzureADTokenExchange")).await?;
            (Some(tenant), Some(client), Some(Proof::Assertion(token)))
        }
        None => {
            let certificate = file_in("AZURE_CLIENT_CERTIFICATE_PATH").await?;
            let proof = (variable("AZURE_CLIENT_SECRET").map(Proof::Secret))
                .or(certificate.map(|pem| Proof::Certificate { pem, sends_chain: false }))
                .or(file_in("AZURE_FEDERATED_TOKEN_FILE").await?.map(Proof::Assertion));
            (variable("AZURE_TENANT_ID"), variable("AZURE_CLIENT_ID"), proof)
        }
    };
    let application =
        |((tenant, client), proof)| Application { tenant, client, authority: None, proof };
    Ok(tenant.zip(client).zip(proof).map(application))
}

impl Application {
    fn request(&self, caller: &Caller, resource: &str) -> Result<Request, ReconcileError> {
        let authority = self.authority.clone().unwrap_or_else(own_authority);
        let request = Request::to(&authority, &[&self.tenant, "oauth2", "v2.0", "token"])?;
        if self.authority.is_some()
            && request.url.scheme() != "https"
            && !caller.trusts(&request.url)
        {
            return Err(ReconcileError::authentication("authorityHost must be an https URL"));
        }
        let (name, proof) = match &self.proof {
            Proof::Secret(secret) => ("client_secret", secret.clone()),
            Proof::Assertion(token) => ("client_assertion", token.clone()),
            Proof::Certificate { pem, sends_chain } => {
                let unusable = "clientCertificate must be PEM, with a certificate and an RSA key that has no password";
                let assertion = self.assertion(pem, *sends_chain, &request.url);
                (
                    "client_assertion",
                    assertion.ok_or_else(|| ReconcileError::authentication(unusable))?,
                )
            }
        };
        let scope = format!("{resource}/.default");
        let mut fields = vec![
            ("grant_type", "client_credentials"),
            ("client_id", &self.client),
            ("scope", &scope),
            (name, &proof),
        ];
        if name == "client_assertion" {
            fields.push((
                "client_assertion_type",
                "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
            ));
        }
        Ok(request.form(&fields))
    }

    fn assertion(&self, pem: &str, sends_chain: bool, audience: &Url) -> Option<String> {
        let mut chain = pem::parse_many(pem).ok()?;
        chain.retain(|block| block.tag() == "CERTIFICATE");
        let mut header = Header::new(Algorithm::RS256);
        header.x5t = Some(
            URL_SAFE_NO_PAD.encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, chain.first()?.contents())),
        );
        let encode =
            |block: &pem::Pem| base64::engine::general_purpose::STANDARD.encode(block.contents());
        header.x5c = sends_chain.then(|| chain.iter().map(encode).collect());
        let now = jiff::Timestamp::now();
        let claims = json!({ "aud": audience.as_str(), "iss": self.client, "sub": self.client,
            "jti": now.as_nanosecond().to_string(), "nbf": now.as_second() - 60 });
        jwt::sign(&header, claims, pem)
    }
}

async fn from_node(
    caller: &Caller,
    resource: &str,
    client: Option<&str>,
) -> Result<Expiring<String>, ReconcileError> {
    caller.check_node_identity("give its ServiceAccount a client ID, and then replace the pod")?;
    let base = variable("AZURE_POD_IDENTITY_AUTHORITY_HOST")
        .unwrap_or("http://169.254.169.254".to_owned());
    let mut query = vec![("api-version", "2018-02-01"), ("resource", resource)];
    query.extend(client.map(|id| ("client_id", id)));
    let request = Request::to(&base, &["metadata", "identity", "oauth2", "token"])?.query(&query);
    let token = caller.access_token(request.on_node().header("metadata", "true")?).await;
    token.map_err(|error| error.during("cannot get a token of the node's managed identity"))
}

fn own_authority() -> String {
    variable("AZURE_AUTHORITY_HOST").unwrap_or("https://login.microsoftonline.com".to_owned())
}

fn resource_manager() -> String {
    let authority = own_authority();
    let domain = match authority.trim_end_matches('/') {
        it if it.ends_with(".cn") => "chinacloudapi.cn",
        it if it.ends_with(".us") => "usgovcloudapi.net",
        _ => "azure.com",
    };
    variable("AZURE_RESOURCE_MANAGER_ENDPOINT").unwrap_or(format!("https://management.{domain}"))
}

impl Caller {
    pub(crate) async fn acr_login(
        &self,
        registry: &Url,
    ) -> Result<Expiring<Password>, ReconcileError> {
        let token = self.token(&Entra { resource: REGISTRY, login: None }).await?;
        let service = &registry[Position::BeforeHost..Position::AfterPort];
        let fields =
            [("grant_type", "access_token"), ("service", service), ("access_token", &token)];
        let answer = self
            .json(Request::to(registry.as_str(), &["oauth2", "exchange"])?.form(&fields))
            .await?;
        let refresh = required(&answer, "/refresh_token")?;
        let until = jwt::expiry(refresh).ok_or_else(|| lacks("refresh_token"))?;
        Ok(Expiring {
            value: Password::new("00000000-0000-0000-0000-000000000000", refresh),
            until,
        })
    }

    /// An AKS cluster's addresses, each with its authority. A private cluster may have two.
    pub(crate) async fn describe_aks(
        &self,
        id: &str,
    ) -> Result<Vec<(String, Vec<u8>)>, ReconcileError> {
        let mut path = Vec::from_iter(id.trim_matches('/').split('/'));
        if path.len() != 8 || !path[6].eq_ignore_ascii_case("managedClusters") {
            return Err(ReconcileError::authentication(
                "cluster must be the resource ID of an AKS cluster",
            ));
        }
        path.push("listClusterUserCredential");
        let manager = resource_manager();
        let token =
            self.token(&Entra { resource: manager.trim_end_matches('/'), login: None }).await?;
        let request = Request::to(&manager, &path)?.query(&[AKS_VERSION]).method(Method::POST);
        let answer = self.json(request.bearer(&token)?).await?;
        let read = |entry| {
            let config =
                pawl_yaml::to_json(&decoded(entry, "/value")?).map_err(|_| lacks("kubeconfig"))?;
            let cluster = &config["clusters"][0]["cluster"];
            Ok((
                required(cluster, "/server")?.to_owned(),
                decoded(cluster, "/certificate-authority-data")?,
            ))
        };
        answer["kubeconfigs"].as_array().into_iter().flatten().map(read).collect()
    }
}
