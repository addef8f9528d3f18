//! Signature Version 4. object_store signs ordinary requests, but has no call for the two tokens that are signatures.

use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::HeaderMap;
use jiff::Timestamp;
use object_store::aws::{AwsAuthorizer, AwsCredential};
use object_store::client::HttpRequestBody;
use pawl_base::{ReconcileError, digest};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use url::{Position, Url};

use super::{Keys, Region};
use crate::request::sensitive;
use crate::{Password, Request};

const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// The canonical percent-encoding, which client and server must agree on for a signature to match.
pub fn encode(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

impl Keys {
    /// Fails for keys that fit into no header, on which object_store's signer would panic.
    pub fn credential(&self) -> Result<AwsCredential, ReconcileError> {
        let token = self.session().map(str::to_owned);
        token.iter().chain([&self.id]).try_for_each(|text| sensitive(text).map(drop))?;
        Ok(AwsCredential { key_id: self.id.clone(), secret_key: self.secret.clone(), token })
    }

    /// The headers of a GET request to S3. Stores other than Amazon's name their regions freely.
    pub fn s3_headers(&self, url: &Url, region: &str) -> Result<HeaderMap, ReconcileError> {
        self.headers(&Request::to(url.as_str(), &[])?, "s3", region)
    }

    pub fn signed(
        &self,
        mut request: Request,
        service: &str,
        region: &Region,
    ) -> Result<Request, ReconcileError> {
        request.headers = self.headers(&request, service, &region.0)?;
        Ok(request)
    }

    fn headers(
        &self,
        request: &Request,
        service: &str,
        region: &str,
    ) -> Result<HeaderMap, ReconcileError> {
        let signed = http::Request::builder().method(&request.method).uri(request.url.as_str());
        let signed = signed.body(HttpRequestBody::from(request.body.clone()));
        let mut signed = signed.map_err(ReconcileError::invalid_url)?;
        signed.headers_mut().clone_from(&request.headers);
        AwsAuthorizer::new(&self.credential()?, service, region)
            .try_authorize(&mut signed, None)
            .map_err(ReconcileError::authentication)?;
        let mut headers = signed.into_parts().0.headers;
        headers.values_mut().for_each(|value| value.set_sensitive(true));
        Ok(headers)
    }

    pub(super) fn code_commit_login(&self, url: &Url, region: &Region, now: Timestamp) -> Password {
        let time = now.strftime("%Y%m%dT%H%M%S").to_string();
        let request =
            format!("GIT\n{}\n\nhost:{}\n\nhost\n", url.path(), url.host_str().unwrap_or_default());
        let signature = self.signature(&time, &scope(&time, region, "codecommit"), &request);
        let user =
            format!("{}{}", self.id, self.session().map(|it| format!("%{it}")).unwrap_or_default());
        Password { user, password: format!("{time}Z{signature}") }
    }

    pub(super) fn eks_token(
        &self,
        mut sts: Url,
        cluster: &str,
        region: &Region,
        now: Timestamp,
    ) -> String {
        let time = now.strftime("%Y%m%dT%H%M%SZ").to_string();
        let (scope, signed) = (scope(&time, region, "sts"), "host;x-k8s-aws-id");
        let credential = format!("{}/{scope}", self.id);
        let mut fields = vec![
            ("Action", "GetCallerIdentity"),
            super::STS_VERSION,
            ("X-Amz-Algorithm", ALGORITHM),
            ("X-Amz-Credential", &credential),
            ("X-Amz-Date", &time),
            ("X-Amz-Expires", "60"),
            ("X-Amz-SignedHeaders", signed),
        ];
        fields.extend(self.session().map(|token| ("X-Amz-Security-Token", token)));
        fields.sort_unstable();
        let query =
            Vec::from_iter(fields.iter().map(|(name, value)| format!("{name}={}", encode(value))))
                .join("&");
        let (host, path) = (&sts[Position::BeforeHost..Position::AfterPort], sts.path());
        let request = format!(
            "GET\n{path}\n{query}\nhost:{host}\nx-k8s-aws-id:{cluster}\n\n{signed}\n{}",
            hash("")
        );
        sts.set_query(Some(&format!(
            "{query}&X-Amz-Signature={}",
            self.signature(&time, &scope, &request)
        )));
        format!("k8s-aws-v1.{}", URL_SAFE_NO_PAD.encode(sts.as_str()))
    }

    fn signature(&self, time: &str, scope: &str, request: &str) -> String {
        let text = format!("{ALGORITHM}\n{time}\n{scope}\n{}", hash(request));
        let sign = |key: Vec<u8>, part: &str| {
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), part.as_bytes()).as_ref().to_vec()
        };
        hex::encode(
            scope.split('/').chain([&*text]).fold(format!("AWS4{}", self.secret).into(), sign),
        )
    }

    fn session(&self) -> Option<&str> {
        self.session.as_deref().filter(|token| !token.is_empty())
    }
}

fn scope(time: &str, region: &Region, service: &str) -> String {
    format!("{time:.8}/{}/{service}/aws4_request", region.0)
}

fn hash(text: &str) -> String {
    digest::hex_of(&digest::of(text.as_bytes())).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_that_fit_no_header_are_refused() {
        for (id, session) in [("a\nb", "c"), ("a", "b\nc")] {
            let keys = Keys { id: id.into(), secret: "d".into(), session: Some(session.into()) };
            let signed = keys.s3_headers(&"https://store.test/b".parse().unwrap(), "us-east-1");
            assert_eq!(signed.unwrap_err().reason, "AuthenticationFailed");
        }
    }
}
