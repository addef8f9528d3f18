//! Listing and reading the blobs of one container in Azure.

use std::collections::BTreeMap;

use http::{StatusCode, header};
use object_store::azure::{AzureAuthorizer, AzureCredential};
use object_store::client::HttpRequestBody;
use pawl_api::source::BucketSpec;
use pawl_base::ReconcileError;
use pawl_identity::aws::encode;
use roxmltree::Document;
use url::Url;

use super::{FAILED, LARGEST_PAGE_MEBIBYTES, Object, bare_tag, check_count, encode_key, field};
use crate::Fetcher;
use crate::download::{self, Body, Reply, Request, Route, Session};

pub(super) struct Container {
    session: Session,
    url: Url,
    account: String,
    credential: AzureCredential,
}

pub(super) fn endpoint(spec: &BucketSpec) -> Result<Url, ReconcileError> {
    let url =
        Url::parse(&spec.endpoint).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| {
        ReconcileError::invalid_url("spec.endpoint must be https://ACCOUNT.blob.core.windows.net")
    })
}

impl Container {
    pub(super) async fn open(
        fetcher: &Fetcher,
        spec: &BucketSpec,
        credential: AzureCredential,
        route: &Route,
    ) -> Result<Self, ReconcileError> {
        let mut url = endpoint(spec)?;
        // An emulator has the account in its path.
        let account = match url.path().trim_matches('/') {
            "" => url.host_str().and_then(|host| host.split('.').next()).unwrap_or_default(),
            path => path,
        };
        let account = account.to_owned();
        url.set_path(&format!(
            "{}/{}",
            url.path().trim_end_matches('/'),
            encode_key(&spec.bucket_name)?
        ));
        let session = fetcher.downloader.session(&url, route, spec.timeout()).await?;
        Ok(Self { session, url, account, credential })
    }

    pub(super) async fn list(
        &self,
        prefix: &str,
    ) -> Result<BTreeMap<String, Object>, ReconcileError> {
        let (mut objects, mut marker) = (BTreeMap::new(), None::<String>);
        loop {
            let mut url = self.url.clone();
            let given = [("prefix", prefix), ("marker", marker.as_deref().unwrap_or_default())];
            let given = given
                .iter()
                .filter(|it| !it.1.is_empty())
                .map(|(name, it)| format!("&{name}={}", encode(it)));
            let own = url.query().map(|query| format!("&{query}"));
            url.set_query(Some(&format!(
                "restype=container&comp=list{}",
                given.chain(own).collect::<String>()
            )));
            let page = self.send::<Vec<u8>>(url, LARGEST_PAGE_MEBIBYTES).await?.map_err(explain)?;
            let foreign =
                || ReconcileError::transient(FAILED, "the answer is not a listing of blobs");
            marker = read_page(&page.body, &mut objects).ok_or_else(foreign)?;
            check_count(&objects)?;
            if marker.is_none() {
                return Ok(objects);
            }
        }
    }

    /// The ETag and the content, or `None` if there is no such blob. `size` is what to expect.
    pub(super) async fn get<T: Body>(
        &self,
        key: &str,
        size: u64,
    ) -> Result<Option<(Option<String>, T)>, ReconcileError> {
        let mut url = self.url.clone();
        url.set_path(&format!("{}/{}", url.path(), encode_key(key)?));
        match self.send(url, (size >> 20) + 1).await? {
            Ok(reply) => {
                Ok(Some((download::text(&reply.headers, header::ETAG).map(bare_tag), reply.body)))
            }
            Err(error)
                if error.is(StatusCode::NOT_FOUND) && code(&error) != Some("ContainerNotFound") =>
            {
                Ok(None)
            }
            Err(error) => Err(explain(error)),
        }
    }

    async fn send<T: Body>(
        &self,
        url: Url,
        most_mebibytes: u64,
    ) -> Result<Result<Reply<T>, download::Error>, ReconcileError> {
        let signed = http::Request::get(url.as_str()).body(HttpRequestBody::empty());
        let mut signed = signed.map_err(ReconcileError::invalid_url)?;
        let authorizer = AzureAuthorizer::new(&self.credential, &self.account);
        authorizer.try_authorize(&mut signed).map_err(ReconcileError::authentication)?;
        let url = Url::parse(&signed.uri().to_string()).map_err(ReconcileError::invalid_url)?;
        let request =
            Request { headers: signed.into_parts().0.headers, ..Request::get(url, most_mebibytes) };
        Ok(self.session.fetch(&request).await)
    }
}

/// Returns the marker of the next page, if there is one.
fn read_page(page: &[u8], objects: &mut BTreeMap<String, Object>) -> Option<Option<String>> {
    let document = Document::parse(str::from_utf8(page).ok()?).ok()?;
    let root =
        Some(document.root_element()).filter(|root| root.has_tag_name("EnumerationResults"))?;
    for blob in root.descendants().filter(|node| node.has_tag_name("Blob")) {
        let child = |name| blob.children().find(|child| child.has_tag_name(name));
        let (name, properties) = (child("Name")?, child("Properties")?);
        let key = match name.attribute("Encoded") {
            Some("true") => percent_encoding::percent_decode_str(name.text()?).decode_utf8_lossy(),
            _ => name.text()?.into(),
        };
        // An account with a hierarchical namespace lists its folders too.
        if field(properties, "ResourceType") != Some("directory") {
            let (tag, size) =
                (bare_tag(field(properties, "Etag")?), field(properties, "Content-Length")?);
            objects.insert(key.into_owned(), Object { tag, size: size.parse().ok()? });
        }
    }
    Some(field(root, "NextMarker").map(str::to_owned))
}

fn code(error: &download::Error) -> Option<&str> {
    let code = download::text(&error.refusal()?.headers, "x-ms-error-code")?;
    code.chars().all(|c| c.is_ascii_alphanumeric()).then_some(code)
}

fn explain(error: download::Error) -> ReconcileError {
    let code = code(&error).map(|code| format!(" ({code})"));
    let mut failure = error.into_error(FAILED);
    failure.message.extend(code);
    failure
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_leaves_out_folders_and_decodes_names_that_xml_cannot_hold() {
        let blob = |name: &str, extra: &str| {
            format!(
                "<Blob>{name}<Properties><Etag>0x1</Etag><Content-Length>2</Content-Length>{extra}</Properties></Blob>"
            )
        };
        let blobs = blob("<Name>a</Name>", "<ResourceType>directory</ResourceType>")
            + &blob("<Name Encoded='true'>a/%01</Name>", "")
            + &blob("<Name>a/%01</Name>", "");
        for (marker, next) in
            [("<NextMarker/>", None), ("<NextMarker>m</NextMarker>", Some("m".to_owned()))]
        {
            let page = format!(
                "\u{FEFF}<EnumerationResults><Blobs>{blobs}</Blobs>{marker}</EnumerationResults>"
            );
            let mut objects = BTreeMap::new();
            assert_eq!(read_page(page.as_bytes(), &mut objects), Some(next));
            assert_eq!(Vec::from_iter(objects.into_keys()), ["a/\u{1}", "a/%01"]);
        }
    }
}
