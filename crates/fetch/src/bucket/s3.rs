//! Listing and reading the objects of one bucket in S3, or in Google Cloud Storage, which answers the same requests.
//!
//! object_store signs the requests, but cannot do the listing. Its paths drop the slash that marks a key as a folder,
//! which would turn folders into empty files, and one key such as `a//b` would fail the whole listing.

use std::collections::BTreeMap;

use http::{StatusCode, header};
use pawl_api::source::BucketSpec;
use pawl_base::ReconcileError;
use pawl_identity::aws::{Keys, encode};
use roxmltree::Document;
use url::Url;

use super::{FAILED, LARGEST_PAGE_MEBIBYTES, Object, bare_tag, check_count, encode_key, field};
use crate::Fetcher;
use crate::download::{self, Body, Refusal, Reply, Request, Route, Session};
use crate::versions::non_empty;

const DEFAULT_REGION: &str = "us-east-1";

pub(super) struct S3 {
    session: Session,
    place: Place,
    login: Login,
}

pub(super) enum Login {
    Anonymous,
    Keys(Keys),
    Token(String),
}

struct Place {
    /// Includes the URL scheme.
    endpoint: String,
    bucket: String,
    region: Option<String>,
}

impl Place {
    /// `rest` is an encoded key, or a query.
    fn url(&self, rest: &str) -> Result<Url, ReconcileError> {
        let Self { endpoint, bucket, region } = self;
        let (scheme, host) = endpoint.split_once("://").unwrap_or_default();
        let host = match region {
            Some(region) if host == "s3.amazonaws.com" => &format!("s3.{region}.amazonaws.com"),
            _ => host,
        };
        // The certificates of these providers cover no bucket name with a dot.
        let url = match wants_bucket_in_host(host)
            && !bucket.contains(|c: char| "._".contains(c) || c.is_uppercase())
        {
            true => format!("{scheme}://{bucket}.{host}/{rest}"),
            false => format!("{scheme}://{host}/{bucket}/{rest}"),
        };
        Url::parse(&url).map_err(|error| {
            ReconcileError::invalid_url(format!("spec.endpoint is invalid: {error}"))
        })
    }
}

/// True for Amazon's and Alibaba's own stores. A load balancer at Amazon leads to somebody else's.
fn wants_bucket_in_host(host: &str) -> bool {
    let is_s3 = host.ends_with(".amazonaws.com")
        && (host.starts_with("s3.") || host.starts_with("s3-"))
        && !host.contains(".elb.");
    is_s3 || host.ends_with(".aliyuncs.com")
}

impl S3 {
    pub(super) async fn open(
        fetcher: &Fetcher,
        spec: &BucketSpec,
        login: Login,
        route: &Route,
    ) -> Result<Self, ReconcileError> {
        let (host, region) = (spec.endpoint.trim_end_matches('/'), non_empty(&spec.region));
        if host.is_empty() || host.contains(['/', '\\', '@', '?', '#']) {
            return Err(ReconcileError::invalid_url(
                "spec.endpoint must be HOST or HOST:PORT, with no scheme or path",
            ));
        }
        for (field, name) in [("bucketName", Some(&*spec.bucket_name)), ("region", region)] {
            if let Some(name) = name.filter(|name| !is_name(name)) {
                return Err(ReconcileError::invalid_url(format!(
                    "spec.{field} is not a valid name: {name:?}"
                )));
            }
        }
        let place = Place {
            endpoint: format!("{}://{host}", if spec.insecure { "http" } else { "https" }),
            bucket: spec.bucket_name.clone(),
            region: region.map(str::to_owned),
        };
        let session = fetcher.downloader.session(&place.url("")?, route, spec.timeout()).await?;
        Ok(Self { session, place, login })
    }

    pub(super) async fn list(
        &mut self,
        prefix: &str,
    ) -> Result<BTreeMap<String, Object>, ReconcileError> {
        let (mut objects, mut resume) = (BTreeMap::new(), String::new());
        loop {
            let query = format!("?{resume}encoding-type=url&list-type=2&prefix={}", encode(prefix));
            let page = match self.send::<Vec<u8>>(&query, LARGEST_PAGE_MEBIBYTES).await? {
                Ok(reply) => reply.body,
                // An error for a request to the wrong region names the right region.
                Err(error) => match error.refusal().and_then(region_in) {
                    Some(region) if self.place.region.is_none() => {
                        self.place.region = Some(region);
                        continue;
                    }
                    _ => return Err(explain(error)),
                },
            };
            let token = read_page(&page, &mut objects).ok_or_else(|| {
                ReconcileError::transient(
                    FAILED,
                    format!("the answer from {} is not an S3 listing", self.place.endpoint),
                )
            })?;
            check_count(&objects)?;
            let Some(token) = token else { return Ok(objects) };
            resume = format!("continuation-token={}&", encode(&token));
        }
    }

    /// The ETag and the content, or `None` if there is no such object. `size` is what to expect.
    pub(super) async fn get<T: Body>(
        &self,
        key: &str,
        size: u64,
    ) -> Result<Option<(Option<String>, T)>, ReconcileError> {
        match self.send(&encode_key(key)?, (size >> 20) + 1).await? {
            Ok(reply) => {
                Ok(Some((download::text(&reply.headers, header::ETAG).map(bare_tag), reply.body)))
            }
            Err(error)
                if error.is(StatusCode::NOT_FOUND)
                    && code(&error).as_deref() != Some("NoSuchBucket") =>
            {
                Ok(None)
            }
            Err(error) => Err(explain(error)),
        }
    }

    async fn send<T: Body>(
        &self,
        rest: &str,
        most_mebibytes: u64,
    ) -> Result<Result<Reply<T>, download::Error>, ReconcileError> {
        let mut request = Request::get(self.place.url(rest)?, most_mebibytes);
        match &self.login {
            Login::Anonymous => {}
            Login::Keys(keys) => {
                let region = self.place.region.as_deref().unwrap_or(DEFAULT_REGION);
                request.headers = keys.s3_headers(&request.url, region)?;
            }
            Login::Token(token) => {
                request =
                    request.with(header::AUTHORIZATION, download::authorization("Bearer", token)?)
            }
        }
        Ok(self.session.fetch(&request).await)
    }
}

/// Returns the token for the next page, if there is one.
fn read_page(page: &[u8], objects: &mut BTreeMap<String, Object>) -> Option<Option<String>> {
    let document = Document::parse(str::from_utf8(page).ok()?).ok()?;
    let root =
        Some(document.root_element()).filter(|root| root.has_tag_name("ListBucketResult"))?;
    // We ask for URL-encoded keys, since XML cannot hold every character, but some stores ignore that.
    let key = |text: &str| match field(root, "EncodingType") {
        Some(_) => percent_encoding::percent_decode_str(&text.replace('+', " "))
            .decode_utf8_lossy()
            .into_owned(),
        None => text.to_owned(),
    };
    for entry in root.children().filter(|child| child.has_tag_name("Contents")) {
        let tag = bare_tag(field(entry, "ETag").unwrap_or_default());
        objects.insert(
            key(field(entry, "Key")?),
            Object { tag, size: field(entry, "Size")?.parse().ok()? },
        );
    }
    // A truncated page without a token is an error, so that a partial listing is never taken as complete.
    match field(root, "IsTruncated") {
        Some("true") => field(root, "NextContinuationToken").map(|token| Some(token.to_owned())),
        _ => Some(None),
    }
}

fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric()) && encode(text) == text
}

fn error_field(refusal: &Refusal, name: &str) -> Option<String> {
    let document = Document::parse(&refusal.text).ok()?;
    field(document.root_element(), name).filter(|text| is_name(text)).map(str::to_owned)
}

fn region_in(refusal: &Refusal) -> Option<String> {
    let header = download::text(&refusal.headers, "x-amz-bucket-region").filter(|it| is_name(it));
    header.map(str::to_owned).or_else(|| error_field(refusal, "Region"))
}

fn code(error: &download::Error) -> Option<String> {
    error_field(error.refusal()?, "Code")
}

/// Adds only the S3 error code to the message, since the rest of the response can contain the access key.
fn explain(error: download::Error) -> ReconcileError {
    let code = code(&error);
    let mut failure = error.into_error(FAILED);
    failure.message.extend(code.map(|code| format!(" ({code})")));
    failure
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bucket_is_in_the_host_only_where_the_store_wants_that() {
        for (host, bucket, expected) in [
            ("s3.amazonaws.com", "b", "https://b.s3.eu-west-1.amazonaws.com/k"),
            ("s3.amazonaws.com", "a.b", "https://s3.eu-west-1.amazonaws.com/a.b/k"),
            (
                "s3-1.eu-west-1.elb.amazonaws.com",
                "b",
                "https://s3-1.eu-west-1.elb.amazonaws.com/b/k",
            ),
            ("store.test:9000", "b", "https://store.test:9000/b/k"),
        ] {
            let (endpoint, region) = (format!("https://{host}"), Some("eu-west-1".to_owned()));
            assert_eq!(
                Place { endpoint, bucket: bucket.to_owned(), region }.url("k").unwrap().as_str(),
                expected
            );
        }
    }

    #[test]
    fn keys_are_decoded_only_if_the_store_has_encoded_them() {
        for (mark, key) in [("<EncodingType>url</EncodingType>", "a b+\u{1}"), ("", "a+b%2B%01")] {
            let entry = "<Contents><Key>a+b%2B%01</Key><Size>1</Size></Contents>";
            let mut objects = BTreeMap::new();
            read_page(
                format!("<ListBucketResult>{mark}{entry}</ListBucketResult>").as_bytes(),
                &mut objects,
            );
            assert_eq!(objects.into_keys().collect::<Vec<_>>(), [key]);
        }
    }

    #[test]
    fn a_page_that_cannot_be_continued_is_not_a_listing() {
        let read = |inner: &str| {
            read_page(
                format!("<ListBucketResult xmlns='s3'>{inner}</ListBucketResult>").as_bytes(),
                &mut BTreeMap::new(),
            )
        };
        assert_eq!(read(""), Some(None));
        assert_eq!(read("<IsTruncated>true</IsTruncated>"), None);
        assert_eq!(read_page(b"<html/>", &mut BTreeMap::new()), None);
    }
}
