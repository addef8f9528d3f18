//! Checks a call as its kind of sender makes it. No I/O.

use aws_lc_rs::{constant_time, hmac};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use http::HeaderMap;
use pawl_api::notification::{ReceiverSpec, ReceiverType};
use serde_json::{Value, json};

#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum Refusal {
    #[error("its header {0} is missing, or does not match the token")]
    NotSigned(&'static str),
    #[error("its event, {0:?}, is not in spec.events")]
    OtherEvent(String),
    #[error("its body is not what this type of sender sends")]
    Malformed,
}

pub(super) struct Call<'a> {
    pub(super) headers: &'a HeaderMap,
    pub(super) body: &'a [u8],
}

impl Call<'_> {
    /// Returns what filters see as `req`. A bearer token is checked elsewhere.
    pub(super) fn check(&self, spec: &ReceiverSpec, token: &[u8]) -> Result<Value, Refusal> {
        use ReceiverType::*;
        match spec.kind {
            GenericHmac => self.check_signature("x-signature", None, token),
            GitHub | Bitbucket if self.headers.contains_key("x-hub-signature-256") => {
                self.check_signature("x-hub-signature-256", None, token)
            }
            GitHub | Bitbucket => self.check_signature("x-hub-signature", None, token),
            Nexus => self.check_signature("x-nexus-webhook-signature", Some("sha1"), token),
            GitLab => self.check_token("x-gitlab-token", token),
            Harbor => self.check_token("authorization", token),
            // For most of these, the path is the only secret.
            Acr | CdEvents | DockerHub | Gcr | Generic | GenericOidc | Quay => Ok(()),
        }?;
        let event = match spec.kind {
            GitHub => Some("x-github-event"),
            GitLab => Some("x-gitlab-event"),
            Bitbucket => Some("x-event-key"),
            CdEvents => Some("ce-type"),
            _ => None,
        };
        let is_other = |event: &&str| {
            !spec.events.is_empty() && !spec.events.iter().any(|it| it.eq_ignore_ascii_case(event))
        };
        if let Some(event) = event.map(|name| self.header(name)).filter(is_other) {
            return Err(Refusal::OtherEvent(pawl_base::truncate(event, 100).to_owned()));
        }
        let payload = self.payload();
        match spec.kind {
            Gcr => {
                payload.and_then(|it| object(&BASE64.decode(it["message"]["data"].as_str()?).ok()?))
            }
            CdEvents => payload.filter(|it| {
                it["subject"].is_object()
                    && it["context"]["type"]
                        .as_str()
                        .is_some_and(|it| it.starts_with("dev.cdevents"))
            }),
            Acr | DockerHub | Nexus | Quay => payload,
            _ => Some(payload.unwrap_or(json!({}))),
        }
        .ok_or(Refusal::Malformed)
    }

    pub(super) fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|it| it.to_str().ok()).unwrap_or_default()
    }

    /// GitHub's default is a form with the JSON in one field.
    fn payload(&self) -> Option<Value> {
        let in_form = || {
            object(
                url::form_urlencoded::parse(self.body)
                    .find(|(name, _)| name == "payload")?
                    .1
                    .as_bytes(),
            )
        };
        object(self.body).or_else(in_form)
    }

    fn check_token(&self, name: &'static str, token: &[u8]) -> Result<(), Refusal> {
        // A header cannot hold the line end that a token from a file has.
        constant_time::verify_slices_are_equal(self.header(name).as_bytes(), token.trim_ascii())
            .map_err(|_| Refusal::NotSigned(name))
    }

    /// Without `hash`, the header begins with the hash's name.
    fn check_signature(
        &self,
        name: &'static str,
        hash: Option<&str>,
        token: &[u8],
    ) -> Result<(), Refusal> {
        let is_valid = || {
            let (hash, signature) = hash
                .map(|it| (it, self.header(name)))
                .or_else(|| self.header(name).split_once('='))?;
            let algorithm = match hash {
                "sha1" => hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY,
                "sha256" => hmac::HMAC_SHA256,
                "sha512" => hmac::HMAC_SHA512,
                _ => return None,
            };
            let signature = hex::decode(signature).ok()?;
            // The sender may have been given the token with its line end, or without.
            [token, token.trim_ascii()].iter().find_map(|key| {
                hmac::verify(&hmac::Key::new(algorithm, key), self.body, &signature).ok()
            })
        };
        is_valid().ok_or(Refusal::NotSigned(name))
    }
}

fn object(json: &[u8]) -> Option<Value> {
    serde_json::from_slice(json).ok().filter(Value::is_object)
}
