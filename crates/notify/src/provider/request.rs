//! An HTTP request as data, and the one place that sends it.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use http::{Method, StatusCode, header};
use jiff::Timestamp;
use pawl_base::with_causes;
use serde_json::Value;
use url::Url;

use super::{Failure, Purpose};

/// A page of comments can be large.
const LONGEST_ANSWER: usize = 8 << 20;

#[derive(Clone)]
pub(super) struct Request {
    pub(super) method: Method,
    pub(super) url: Url,
    /// The names are in lower case.
    headers: BTreeMap<String, String>,
    pub(super) body: Vec<u8>,
}

impl Request {
    pub(super) fn get(url: Url) -> Self {
        Self { method: Method::GET, url, headers: BTreeMap::new(), body: Vec::new() }
    }

    pub(super) fn json(url: Url, body: &Value) -> Self {
        Self::get(url).posting(body)
    }

    pub(super) fn posting(self, body: &Value) -> Self {
        self.with_body("application/json", body.to_string())
    }

    pub(super) fn with_body(self, content_type: &str, body: String) -> Self {
        Self { method: Method::POST, body: body.into_bytes(), ..self }
            .header("content-type", content_type)
    }

    pub(super) fn method(self, method: Method) -> Self {
        Self { method, ..self }
    }

    /// Adds to the path. Each part is escaped.
    pub(super) fn below(mut self, parts: &[&str]) -> Self {
        _ = self.url.path_segments_mut().map(|mut path| _ = path.pop_if_empty().extend(parts));
        self
    }

    pub(super) fn query(mut self, name: &str, value: &str) -> Self {
        self.url.query_pairs_mut().append_pair(name, value);
        self
    }

    pub(super) fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.insert(name.to_lowercase(), value.to_owned());
        self
    }

    pub(super) fn headers(self, headers: &BTreeMap<String, String>) -> Self {
        headers.iter().fold(self, |request, (name, value)| request.header(name, value))
    }

    pub(super) fn bearer<'a>(self, token: impl Into<Option<&'a str>>) -> Self {
        token
            .into()
            .into_iter()
            .fold(self, |it, token| it.header("authorization", &format!("Bearer {token}")))
    }

    pub(super) fn basic<'a>(self, login: impl Into<Option<(&'a str, &'a str)>>) -> Self {
        let value = login.into().map(|(user, password)| {
            format!("Basic {}", BASE64.encode(format!("{user}:{password}")))
        });
        value.into_iter().fold(self, |it, value| it.header("authorization", &value))
    }
}

pub(super) struct Client {
    pub(super) http: Arc<reqwest::Client>,
    pub(super) timeout: pawl_api::Duration,
    pub(super) purpose: Purpose,
}

impl Client {
    /// Returns the answer, or null if that is not JSON.
    pub(super) async fn send(&self, request: Request) -> Result<Value, Failure> {
        let too_slow = || Failure::again(format!("there was no answer within {}", self.timeout));
        tokio::time::timeout(self.timeout.get(), self.exchange(request))
            .await
            .unwrap_or_else(|_| Err(too_slow()))
    }

    async fn exchange(
        &self,
        Request { method, url, headers, body }: Request,
    ) -> Result<Value, Failure> {
        let unreachable = |error: reqwest::Error| Failure::again(with_causes(&error.without_url()));
        let headers = http::HeaderMap::try_from(
            &headers.into_iter().collect::<std::collections::HashMap<_, _>>(),
        );
        let headers = headers.map_err(|_| {
            Failure::again("a header or a token holds a character that HTTP does not allow")
        })?;
        let mut response = self
            .http
            .request(method, url)
            .headers(headers)
            .body(body)
            .send()
            .await
            .map_err(unreachable)?;
        let (status, mut text) = (response.status(), Vec::new());
        let after = response
            .headers()
            .get(header::RETRY_AFTER)
            .and_then(|it| pawl_fetch::retry_after(it.to_str().ok()?, Timestamp::now()));
        while text.len() < LONGEST_ANSWER
            && let Some(chunk) = response.chunk().await.map_err(unreachable)?
        {
            text.extend_from_slice(&chunk);
        }
        let answer: Value = serde_json::from_slice(&text).unwrap_or_default();
        let why = format!("the server answered {status}");
        match after {
            // Slack's API refuses with 200.
            _ if status.is_success() && answer["ok"] == false => {
                let code = answer["error"].as_str().filter(|it| {
                    it.len() < 40 && it.bytes().all(|it| it == b'_' || it.is_ascii_lowercase())
                });
                let why = format!("the server answered {}", code.unwrap_or("with an error"));
                Err(
                    if code.is_some_and(|it| {
                        it.contains("too_long") || it.contains("invalid_attachments")
                    }) {
                        Failure::Refused(why)
                    } else {
                        Failure::again(why)
                    },
                )
            }
            _ if status.is_success() => Ok(answer),
            Some(after) => Err(Failure::Again { why, after }),
            None if self.is_about_the_message(status) => Err(Failure::Refused(why)),
            None => Err(Failure::again(why)),
        }
    }

    /// A forge answers 404 for a commit or a pull request that it does not have. Elsewhere that means a wrong address.
    fn is_about_the_message(&self, status: StatusCode) -> bool {
        let is_forge = matches!(self.purpose, Purpose::Comments | Purpose::Statuses);
        matches!(status.as_u16(), 400 | 409 | 413 | 422)
            || is_forge && status == StatusCode::NOT_FOUND
    }
}
