//! Small requests to a cloud's APIs. Errors name the server and its error code, but never quote an answer.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use pawl_base::http::Route;
use pawl_base::tls::{Identity, Trust};
use pawl_base::{Expiring, ReconcileError, retry, with_causes};
use serde_json::Value;
use url::Url;

use crate::Caller;

const TIMEOUT: Duration = Duration::from_secs(30);
/// Outside the cloud, nothing answers at a metadata server's address.
const TIMEOUT_ON_NODE: Duration = Duration::from_secs(5);
const LONGEST_ANSWER: usize = 1 << 20;

pub struct Request {
    pub(crate) method: Method,
    pub(crate) url: Url,
    pub(crate) headers: HeaderMap,
    pub(crate) body: String,
    trust: Trust,
    certificate: Option<Identity>,
    is_on_node: bool,
}

impl Request {
    /// `parts` are added to the path, each escaped.
    pub fn to(base: &str, parts: &[&str]) -> Result<Self, ReconcileError> {
        let invalid = || ReconcileError::authentication("an endpoint is not an http or https URL");
        let mut url = Url::parse(base).map_err(|_| invalid())?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(invalid());
        } else if !parts.is_empty() {
            url.path_segments_mut().map_err(|()| invalid())?.pop_if_empty().extend(parts);
        }
        let (headers, body, trust) = Default::default();
        Ok(Self {
            method: Method::GET,
            url,
            headers,
            body,
            trust,
            certificate: None,
            is_on_node: false,
        })
    }

    pub fn url(&self) -> &Url {
        &self.url
    }

    pub fn query(mut self, pairs: &[(&str, &str)]) -> Self {
        self.url.query_pairs_mut().extend_pairs(pairs);
        self
    }

    pub fn json(self, body: &Value) -> Self {
        self.posting("application/json", body.to_string())
    }

    pub(crate) fn form(self, pairs: &[(&str, &str)]) -> Self {
        let body =
            url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
        self.posting("application/x-www-form-urlencoded", body)
    }

    pub(crate) fn posting(mut self, content_type: &'static str, body: String) -> Self {
        self.headers.insert(http::header::CONTENT_TYPE, HeaderValue::from_static(content_type));
        Self { method: Method::POST, body, ..self }
    }

    pub(crate) fn method(self, method: Method) -> Self {
        Self { method, ..self }
    }

    pub(crate) fn header(
        mut self,
        name: &'static str,
        value: &str,
    ) -> Result<Self, ReconcileError> {
        self.headers.insert(HeaderName::from_static(name), sensitive(value)?);
        Ok(self)
    }

    pub fn bearer(self, token: &str) -> Result<Self, ReconcileError> {
        self.header("authorization", &format!("Bearer {token}"))
    }

    pub(crate) fn secured(self, trust: Trust, certificate: Option<Identity>) -> Self {
        Self { trust, certificate, ..self }
    }

    /// For a metadata server: no proxy, and little patience.
    pub(crate) fn on_node(self) -> Self {
        Self { is_on_node: true, ..self }
    }
}

pub(crate) fn sensitive(text: &str) -> Result<HeaderValue, ReconcileError> {
    let mut value = HeaderValue::try_from(text).map_err(|_| {
        ReconcileError::authentication("the credentials hold a character that HTTP does not allow")
    })?;
    value.set_sensitive(true);
    Ok(value)
}

enum Failure {
    Network(String),
    Refused(StatusCode, Option<String>),
}

impl Caller {
    pub async fn json(&self, request: Request) -> Result<Value, ReconcileError> {
        let origin = request.url.origin().ascii_serialization();
        let foreign =
            |_| ReconcileError::authentication(format!("the answer from {origin} is not JSON"));
        serde_json::from_str(&self.text(request).await?).map_err(foreign)
    }

    pub(crate) async fn text(&self, request: Request) -> Result<String, ReconcileError> {
        let (trust, identity) = (request.trust.clone(), request.certificate.clone());
        let (clients, proxy) = (&self.identities.clients, self.proxy.clone());
        let (client, timeout) = match request.is_on_node {
            true => (clients.direct().await?, TIMEOUT_ON_NODE),
            false => (clients.get(&Route { trust, identity, proxy }).await?, TIMEOUT),
        };
        let is_transient = |failure: &Failure| match failure {
            Failure::Refused(status, _) => {
                status.is_server_error() || *status == StatusCode::TOO_MANY_REQUESTS
            }
            Failure::Network(_) => true,
        };
        let answer = retry::briefly(is_transient, || exchange(&client, &request));
        let origin = request.url.origin().ascii_serialization();
        Err(ReconcileError::authentication(match tokio::time::timeout(timeout, answer).await {
            Ok(Ok(text)) => return Ok(text),
            Ok(Err(Failure::Network(cause))) => format!("cannot reach {origin}: {cause}"),
            Ok(Err(Failure::Refused(status, None))) => format!("{origin} answered {status}"),
            Ok(Err(Failure::Refused(status, Some(code)))) => {
                format!("{origin} answered {status} ({code})")
            }
            Err(_) => format!("{origin} did not answer within {} s", timeout.as_secs()),
        }))
    }

    /// Reads an OAuth 2 token response.
    pub(crate) async fn access_token(
        &self,
        request: Request,
    ) -> Result<Expiring<String>, ReconcileError> {
        let answer = self.json(request).await?;
        // Azure's metadata server writes the number as a string.
        let seconds = answer["expires_in"].to_string().trim_matches('"').parse().unwrap_or(0);
        Ok(Expiring::lasting(required(&answer, "/access_token")?.to_owned(), seconds))
    }
}

async fn exchange(client: &reqwest::Client, request: &Request) -> Result<String, Failure> {
    let network = |error: reqwest::Error| Failure::Network(with_causes(&error.without_url()));
    let mut builder = client.request(request.method.clone(), request.url.clone());
    if request.method != Method::GET {
        // Azure refuses an empty POST without a length.
        builder = builder
            .header(http::header::CONTENT_LENGTH, request.body.len())
            .body(request.body.clone());
    }
    let mut response = builder.headers(request.headers.clone()).send().await.map_err(network)?;
    let mut bytes = Vec::new();
    while bytes.len() < LONGEST_ANSWER
        && let Some(chunk) = response.chunk().await.map_err(network)?
    {
        bytes.extend_from_slice(&chunk);
    }
    let (status, text) = (response.status(), String::from_utf8_lossy(&bytes).into_owned());
    if status.is_success() { Ok(text) } else { Err(Failure::Refused(status, error_code(&text))) }
}

/// The code in an error of any of the clouds. Only a short word counts, since other text could repeat a token.
fn error_code(text: &str) -> Option<String> {
    let json: Value = serde_json::from_str(text).unwrap_or_default();
    let places = ["/__type", "/error/status", "/error/code", "/errors/0/code", "/error"];
    let named = places.iter().find_map(|it| json.pointer(it)?.as_str()?.rsplit('#').next());
    let code = named.map(str::to_owned).or_else(|| xml_field(text, "Code"))?;
    let is_word = code.len() <= 40 && code.chars().all(|c| c.is_ascii_alphabetic() || c == '_');
    // Entra ID's number says much more than its word.
    let number = json["error_codes"][0].as_u64().map(|it| format!(", AADSTS{it}"));
    is_word.then(|| code + &number.unwrap_or_default())
}

pub(crate) fn xml_field(text: &str, name: &str) -> Option<String> {
    let document = roxmltree::Document::parse(text).ok()?;
    Some(document.descendants().find(|it| it.has_tag_name(name))?.text()?.trim().to_owned())
}

/// The text at a JSON pointer in an answer.
pub fn required<'a>(answer: &'a Value, pointer: &str) -> Result<&'a str, ReconcileError> {
    answer.pointer(pointer).and_then(Value::as_str).ok_or_else(|| lacks(&pointer[1..]))
}

/// Likewise, where that text is base64.
pub fn decoded(answer: &Value, pointer: &str) -> Result<Vec<u8>, ReconcileError> {
    BASE64.decode(required(answer, pointer)?).map_err(|_| lacks(&pointer[1..]))
}

pub(crate) fn lacks(field: &str) -> ReconcileError {
    ReconcileError::authentication(format!("the answer has no valid {field}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_gives_its_code_and_nothing_else() {
        for (text, code) in [
            (
                "<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>",
                Some("AccessDenied"),
            ),
            (r#"{"__type": "com.amazon#NotFoundException"}"#, Some("NotFoundException")),
            (
                r#"{"error": "invalid_client", "error_codes": [700213]}"#,
                Some("invalid_client, AADSTS700213"),
            ),
            (
                r#"{"error": {"code": 403, "status": "PERMISSION_DENIED"}}"#,
                Some("PERMISSION_DENIED"),
            ),
            (r#"{"error": "the token ey.J is bad"}"#, None),
            ("<html>", None),
        ] {
            assert_eq!(error_code(text).as_deref(), code, "{text}");
        }
    }
}
