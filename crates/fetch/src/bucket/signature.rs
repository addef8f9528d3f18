//! AWS Signature Version 4, for requests to S3 that have no body.

use aws_lc_rs::hmac;
use http::header::{AUTHORIZATION, HeaderName, HeaderValue};
use jiff::Timestamp;
use pawl_base::{ReconcileError, digest};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::download::{self, Request};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub(super) struct Keys {
    pub id: String,
    pub secret: String,
}

/// The one spelling of a name or a value that both sides sign.
pub(super) fn encode(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

impl Keys {
    /// The URL must be written with [`encode`], and its query sorted.
    pub(super) fn sign(
        &self,
        request: Request,
        region: &str,
        now: Timestamp,
    ) -> Result<Request, ReconcileError> {
        let hash = |text: &str| digest::hex_of(&digest::of(text.as_bytes())).to_owned();
        let (time, no_body) = (now.strftime("%Y%m%dT%H%M%SZ").to_string(), hash(""));
        let (url, names) = (&request.url, "host;x-amz-content-sha256;x-amz-date");
        let (host, query) = (download::authority(url), url.query().unwrap_or_default());
        let headers = format!("host:{host}\nx-amz-content-sha256:{no_body}\nx-amz-date:{time}\n");
        let canonical =
            [request.method.as_str(), url.path(), query, &headers, names, &no_body].join("\n");

        let day = now.strftime("%Y%m%d").to_string();
        let scope = [&day, region, "s3", "aws4_request"];
        let statement = ["AWS4-HMAC-SHA256", &time, &scope.join("/"), &hash(&canonical)].join("\n");
        let signature = scope.iter().chain([&&*statement]).fold(
            format!("AWS4{}", self.secret).into_bytes(),
            |key, text| {
                hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), text.as_bytes())
                    .as_ref()
                    .to_vec()
            },
        );
        let proof = format!(
            "Credential={}/{}, SignedHeaders={names}, Signature={}",
            self.id,
            scope.join("/"),
            hex::encode(signature)
        );
        Ok(request
            .with(HeaderName::from_static("x-amz-date"), HeaderValue::try_from(time).ok())
            .with(
                HeaderName::from_static("x-amz-content-sha256"),
                HeaderValue::try_from(no_body).ok(),
            )
            .with(AUTHORIZATION, download::authorization("AWS4-HMAC-SHA256", &proof)?))
    }
}
