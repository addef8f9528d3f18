//! Checks the bearer tokens of the types generic-oidc and gcr.

use std::time::Duration;

use jiff::Timestamp;
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Validation};
use pawl_api::notification::OidcProvider;
use pawl_base::http::Route;
use pawl_base::{Cache, Data, ReconcileError, with_causes};
use pawl_cluster::{Expression, items, text};
use pawl_fetch::Fetcher;
use serde_json::{Value, json};

const DEFAULT_AUDIENCE: &str = "notification-controller";
const GOOGLE: [&str; 2] = ["https://accounts.google.com", "accounts.google.com"];
const MOST_ISSUERS: usize = 64;
/// An issuer's keys are fetched at most this often, whatever callers send.
const SECONDS_TO_KEEP_KEYS: i64 = 60;
const TIME_TO_FETCH: Duration = Duration::from_secs(10);
const LONGEST_DOCUMENT: usize = 1 << 20;

/// No variant quotes the token.
#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error("it has no bearer token that is a JWT")]
    NoToken,
    #[error("its token's issuer is not among spec.oidcProviders")]
    OtherIssuer,
    #[error("cannot get the issuer's keys: {0}")]
    NoKeys(String),
    #[error("its token is not signed by a key of its issuer")]
    NotSigned,
    #[error("its token is not valid: {0}")]
    Invalid(jsonwebtoken::errors::Error),
    #[error("its token is refused: {0}")]
    Refused(String),
}

/// What an issuer's tokens must satisfy.
pub(super) struct Checks<'a> {
    variables: Vec<(&'a str, Expression)>,
    validations: Vec<(&'a str, Expression)>,
}

impl<'a> Checks<'a> {
    pub(super) fn of(provider: &'a OidcProvider) -> Result<Self, ReconcileError> {
        let compile = |label: &'a String, source: &String| {
            Ok((&**label, Expression::of_field("an expression in spec.oidcProviders", source)?))
        };
        Ok(Self {
            variables: provider
                .variables
                .iter()
                .map(|it| compile(&it.name, &it.expression))
                .collect::<Result<_, ReconcileError>>()?,
            validations: provider
                .validations
                .iter()
                .map(|it| compile(&it.message, &it.expression))
                .collect::<Result<_, ReconcileError>>()?,
        })
    }

    fn check(&self, claims: &Value) -> Result<(), Error> {
        let mut known = json!({ "claims": claims, "vars": {} });
        for (name, expression) in &self.variables {
            known["vars"][name] = expression
                .value(&known)
                .map_err(|error| Error::Refused(format!("{name}: {error}")))?;
        }
        let failed = self
            .validations
            .iter()
            .find(|(_, expression)| !matches!(expression.holds(&known), Ok(true)));
        failed.map_or(Ok(()), |(message, _)| Err(Error::Refused((*message).to_owned())))
    }
}

pub(super) struct Verifier {
    fetcher: Fetcher,
    keys: Cache<Vec<Jwk>>,
}

impl Verifier {
    pub(super) fn new() -> Self {
        Self { fetcher: Fetcher::standalone(), keys: Cache::new(MOST_ISSUERS, |_| 1) }
    }

    /// Returns the token's claims.
    pub(super) async fn check(
        &self,
        authorization: &str,
        providers: &[OidcProvider],
    ) -> Result<Value, Error> {
        let token = bearer(authorization)?;
        let unchecked: Value =
            jsonwebtoken::dangerous::insecure_decode_claims(token).map_err(|_| Error::NoToken)?;
        let provider = providers
            .iter()
            .find(|it| unchecked["iss"] == it.issuer_url)
            .ok_or(Error::OtherIssuer)?;
        let audience =
            provider.audience.as_deref().filter(|it| !it.is_empty()).unwrap_or(DEFAULT_AUDIENCE);
        let claims = self.verify(token, &[&provider.issuer_url], audience).await?;
        Checks::of(provider)
            .map_err(|error| Error::Refused(error.message))?
            .check(&claims)
            .map(|()| claims)
    }

    /// For a push from Google's Pub/Sub, whose service account and audience the Secret names.
    pub(super) async fn check_google(
        &self,
        authorization: &str,
        secret: &Data,
    ) -> Result<(), Error> {
        let [email, audience] = ["email", "audience"]
            .map(|name| String::from_utf8_lossy(secret.get(name).unwrap_or_default().trim_ascii()));
        if email.is_empty() || audience.is_empty() {
            return Err(Error::Refused("the Secret needs the keys email and audience".to_owned()));
        }
        let claims = self.verify(bearer(authorization)?, &GOOGLE, &audience).await?;
        let is_expected = claims["email"] == *email && claims["email_verified"] == true;
        is_expected
            .then_some(())
            .ok_or(Error::Refused("it is of another service account".to_owned()))
    }

    /// The keys are those of the first of the issuer's `names`.
    async fn verify(&self, token: &str, names: &[&str], audience: &str) -> Result<Value, Error> {
        let header = jsonwebtoken::decode_header(token).map_err(|_| Error::NoToken)?;
        let period = Timestamp::now().as_second() / SECONDS_TO_KEEP_KEYS;
        let keys = self
            .keys
            .get_or_load(&format!("{period} {}", names[0]), self.fetch_keys(names[0]))
            .await?;
        let mut validation = Validation::new(header.alg);
        validation.set_issuer(names);
        validation.set_audience(&[audience]);
        validation.set_required_spec_claims(&["iss", "aud", "exp"]);
        validation.validate_nbf = true;
        let named = keys.iter().filter(|it| header.kid.is_none() || it.common.key_id == header.kid);
        // A published key must never serve as a shared secret.
        let usable = named
            .filter_map(|it| DecodingKey::from_jwk(it).ok())
            .filter(|it| it.family() != AlgorithmFamily::Hmac);
        let results = usable.map(|key| {
            jsonwebtoken::decode(token, &key, &validation)
                .map(|it| it.claims)
                .map_err(Error::Invalid)
        });
        results.reduce(Result::or).unwrap_or(Err(Error::NotSigned))
    }

    async fn fetch_keys(&self, issuer: &str) -> Result<Vec<Jwk>, Error> {
        let about = self
            .document(&format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/')))
            .await?;
        if about["issuer"] != issuer {
            return Err(Error::NoKeys("its discovery document names another issuer".to_owned()));
        }
        let keys = self.document(text(&about["jwks_uri"])).await?;
        Ok(items(&keys["keys"])
            .iter()
            .filter_map(|it| serde_json::from_value(it.clone()).ok())
            .collect())
    }

    async fn document(&self, url: &str) -> Result<Value, Error> {
        let client = self
            .fetcher
            .client(&Route::default())
            .await
            .map_err(|error| Error::NoKeys(error.message))?;
        let read = async {
            let (mut response, mut body) = (
                client.get(url).timeout(TIME_TO_FETCH).send().await?.error_for_status()?,
                Vec::new(),
            );
            while body.len() < LONGEST_DOCUMENT
                && let Some(chunk) = response.chunk().await?
            {
                body.extend_from_slice(&chunk);
            }
            Ok(body)
        };
        let body = read
            .await
            .map_err(|error: reqwest::Error| Error::NoKeys(with_causes(&error.without_url())))?;
        serde_json::from_slice(&body)
            .map_err(|_| Error::NoKeys("the answer is not JSON".to_owned()))
    }
}

fn bearer(authorization: &str) -> Result<&str, Error> {
    authorization.strip_prefix("Bearer ").map(str::trim).ok_or(Error::NoToken)
}
