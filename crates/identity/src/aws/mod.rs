//! AWS: temporary keys, from a web identity, the pod's agent, the node, or another role.

mod services;
mod signing;

use http::Method;
use pawl_base::http::Route;
use pawl_base::tls::Trust;
use pawl_base::{Expiring, ReconcileError, truncate};
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::hosts::REGION;
use crate::kubernetes::AccountToken;
use crate::request::{lacks, xml_field};
use crate::{Caller, Credentials, Hosts, Password, Request, file_in, variable};

pub use signing::encode;

const ROLE_ANNOTATION: &str = "eks.amazonaws.com/role-arn";
const STS_VERSION: (&str, &str) = ("Version", "2011-06-15");

/// In the form of the entry `sops.aws-kms`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Keys {
    #[serde(rename = "aws_access_key_id")]
    pub id: String,
    #[serde(rename = "aws_secret_access_key")]
    pub secret: String,
    #[serde(rename = "aws_session_token")]
    pub session: Option<String>,
}

/// A region's name, which is safe in a host name.
#[derive(Clone, Serialize)]
pub struct Region(String);

/// The keys of the caller's identity.
#[derive(Serialize)]
pub struct Identity {
    pub region: Region,
    /// An STS endpoint that a spec names.
    pub sts: Option<String>,
}

/// The keys of a role that other keys may assume.
#[derive(Serialize)]
pub struct AssumedRole<'a> {
    pub role: &'a str,
    pub region: &'a Region,
    pub keys: &'a Keys,
}

/// Keys for an LDAP login, from MinIO's STS.
#[derive(Serialize)]
pub struct Ldap<'a> {
    pub endpoint: &'a str,
    pub login: Password,
    pub trust: Trust,
    pub certificate: Option<pawl_base::tls::Identity>,
}

impl Region {
    pub fn new(name: &str) -> Result<Self, ReconcileError> {
        match Regex::new(&format!("^{REGION}$")).is_ok_and(|it| it.is_match(name)) {
            true => Ok(Self(name.to_owned())),
            false => Err(ReconcileError::authentication(format!("{name:?} is not an AWS region"))),
        }
    }

    /// `name`, or else the region of this process.
    pub fn or_own(name: Option<&str>) -> Result<Self, ReconcileError> {
        let own = variable("AWS_REGION").or_else(|| variable("AWS_DEFAULT_REGION"));
        Self::new(name.or(own.as_deref()).unwrap_or("us-east-1"))
    }

    pub fn of_arn(arn: &str) -> Result<Self, ReconcileError> {
        Self::new(arn.split(':').nth(3).unwrap_or_default())
    }

    /// A service's URL. `id` is its name in AWS's variables, and `host` the start of its host name.
    pub fn endpoint(&self, id: &str, host: &str) -> String {
        let domain = match self.0.split('-').next() {
            Some("cn") => "amazonaws.com.cn",
            Some("eusc") => "amazonaws.eu",
            _ => "amazonaws.com",
        };
        let given =
            variable(&format!("AWS_ENDPOINT_URL_{id}")).or_else(|| variable("AWS_ENDPOINT_URL"));
        given.unwrap_or_else(|| format!("https://{host}.{}.{domain}", self.0))
    }

    fn sts(&self) -> String {
        self.endpoint("STS", "sts")
    }
}

impl Credentials for Identity {
    type Token = Keys;

    async fn issue(&self, caller: &Caller) -> Result<Expiring<Keys>, ReconcileError> {
        if let Some(account) = caller.account().await? {
            let role = account.require(ROLE_ANNOTATION)?;
            let token = caller.token(&AccountToken::for_audience("sts.amazonaws.com")).await?;
            // Flux's name for the session, which a role's trust policy may ask for.
            let session =
                format!("{}.{}.{}.fluxcd.io", account.name, account.namespace, self.region.0);
            return self.assume(caller, role, truncate(&session, 64), &token).await;
        }
        if let (Some(id), Some(secret)) =
            (variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY"))
        {
            let keys = Keys { id, secret, session: variable("AWS_SESSION_TOKEN") };
            return Ok(Expiring::lasting(keys, 3600));
        }
        if let (Some(role), Some(token)) =
            (variable("AWS_ROLE_ARN"), file_in("AWS_WEB_IDENTITY_TOKEN_FILE").await?)
        {
            let session = variable("AWS_ROLE_SESSION_NAME").unwrap_or("pawl".to_owned());
            return self.assume(caller, &role, &session, &token).await;
        }
        match variable("AWS_CONTAINER_CREDENTIALS_FULL_URI") {
            Some(url) => {
                from_pod_agent(caller, &url).await.map_err(|it| it.during("EKS Pod Identity"))
            }
            None => {
                caller.check_node_identity(
                    "give its ServiceAccount a role, and then replace the pod",
                )?;
                let failed = |it: ReconcileError| {
                    it.during("the pod has no AWS identity, and the node's cannot be had")
                };
                from_node(caller).await.map_err(failed)
            }
        }
    }
}

impl Identity {
    async fn assume(
        &self,
        caller: &Caller,
        role: &str,
        session: &str,
        token: &str,
    ) -> Result<Expiring<Keys>, ReconcileError> {
        let request = Request::to(&self.sts.clone().unwrap_or_else(|| self.region.sts()), &[])?;
        if self.sts.is_some() {
            caller.check_host(Hosts::AwsSts, &request.url)?;
        }
        let request = request.form(&[
            ("Action", "AssumeRoleWithWebIdentity"),
            STS_VERSION,
            ("RoleArn", role),
            ("RoleSessionName", session),
            ("WebIdentityToken", token),
        ]);
        keys_in_xml(&caller.text(request).await.map_err(|it| it.during(cannot_assume(role)))?)
    }
}

impl Credentials for AssumedRole<'_> {
    type Token = Keys;

    fn needs_identity(&self) -> bool {
        false
    }

    async fn issue(&self, caller: &Caller) -> Result<Expiring<Keys>, ReconcileError> {
        let fields = [
            ("Action", "AssumeRole"),
            STS_VERSION,
            ("RoleArn", self.role),
            ("RoleSessionName", "sops@pawl"),
        ];
        let request = Request::to(&self.region.sts(), &[])?.form(&fields);
        let answer = caller.text(self.keys.signed(request, "sts", self.region)?).await;
        keys_in_xml(&answer.map_err(|it| it.during(cannot_assume(self.role)))?)
    }
}

impl<'a> Ldap<'a> {
    pub fn new(endpoint: &'a str, login: Password, route: Route) -> Self {
        Self { endpoint, login, trust: route.trust, certificate: route.identity }
    }
}

impl Credentials for Ldap<'_> {
    type Token = Keys;

    fn needs_identity(&self) -> bool {
        false
    }

    async fn issue(&self, caller: &Caller) -> Result<Expiring<Keys>, ReconcileError> {
        let request = Request::to(self.endpoint, &[])?.form(&[
            ("Action", "AssumeRoleWithLDAPIdentity"),
            STS_VERSION,
            ("LDAPUsername", &self.login.user),
            ("LDAPPassword", &self.login.password),
        ]);
        let request = request.secured(self.trust.clone(), self.certificate.clone());
        keys_in_xml(&caller.text(request).await.map_err(|it| it.during("cannot log in with LDAP"))?)
    }
}

fn cannot_assume(role: &str) -> String {
    format!("cannot assume the role {role}")
}

async fn from_pod_agent(caller: &Caller, url: &str) -> Result<Expiring<Keys>, ReconcileError> {
    let mut request = Request::to(url, &[])?.on_node();
    let token = file_in("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE").await?;
    if let Some(token) = token.or_else(|| variable("AWS_CONTAINER_AUTHORIZATION_TOKEN")) {
        request = request.header("authorization", &token)?;
    }
    keys_in_json(&caller.json(request).await?)
}

async fn from_node(caller: &Caller) -> Result<Expiring<Keys>, ReconcileError> {
    if variable("AWS_EC2_METADATA_DISABLED").is_some_and(|it| it.eq_ignore_ascii_case("true")) {
        return Err(ReconcileError::authentication("AWS_EC2_METADATA_DISABLED is set"));
    }
    let base = variable("AWS_EC2_METADATA_SERVICE_ENDPOINT")
        .unwrap_or("http://169.254.169.254".to_owned());
    let session = Request::to(&base, &["latest", "api", "token"])?.method(Method::PUT).on_node();
    let session =
        caller.text(session.header("x-aws-ec2-metadata-token-ttl-seconds", "60")?).await?;
    let about = |role: &str| {
        let path = ["latest", "meta-data", "iam", "security-credentials", role];
        Request::to(&base, &path)?.on_node().header("x-aws-ec2-metadata-token", &session)
    };
    let role = caller.text(about("")?).await?;
    keys_in_json(&caller.json(about(role.trim())?).await?)
}

fn keys_in_xml(text: &str) -> Result<Expiring<Keys>, ReconcileError> {
    temporary_keys("SessionToken", |name| xml_field(text, name))
}

fn keys_in_json(answer: &Value) -> Result<Expiring<Keys>, ReconcileError> {
    temporary_keys("Token", |name| Some(answer[name].as_str()?.to_owned()))
}

fn temporary_keys(
    session: &str,
    field: impl Fn(&str) -> Option<String>,
) -> Result<Expiring<Keys>, ReconcileError> {
    let get = |name| field(name).ok_or_else(|| lacks(name));
    let value = Keys {
        id: get("AccessKeyId")?,
        secret: get("SecretAccessKey")?,
        session: Some(get(session)?),
    };
    Ok(Expiring { value, until: get("Expiration")?.parse().map_err(|_| lacks("Expiration"))? })
}
