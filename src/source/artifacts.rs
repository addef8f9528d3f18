//! The folder that holds artifacts, and the server that hands them out.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::TryStreamExt;
use http::{Method, StatusCode, header};
use http_body_util::{BodyExt, StreamBody};
use jiff::Timestamp;
use pawl_api::source::Artifact;
use tempfile::TempPath;
use tokio::net::TcpListener;

use crate::runtime::conditions::{truncate, whole_seconds};
use crate::runtime::serve::{self, Reply};
use crate::runtime::{Key, blocking};

/// Downloads in progress. The dot keeps them from being served.
const SCRATCH: &str = ".partial";

pub(crate) struct Artifacts {
    root: PathBuf,
    /// HOST:PORT, as others reach the server.
    advertised: String,
}

/// A complete file that is not an artifact yet. Dropping it deletes it.
pub(crate) struct Draft {
    pub(crate) path: TempPath,
    pub(crate) digest: String,
    pub(crate) size: u64,
}

impl Artifacts {
    pub(crate) fn open(root: PathBuf, advertised: String) -> io::Result<Self> {
        let scratch = root.join(SCRATCH);
        ignore_missing(std::fs::remove_dir_all(&scratch))?;
        std::fs::create_dir_all(&scratch)?;
        Ok(Self { root, advertised })
    }

    pub(super) fn scratch_file(&self) -> io::Result<tempfile::NamedTempFile> {
        let scratch = self.root.join(SCRATCH);
        std::fs::create_dir_all(&scratch)?;
        tempfile::NamedTempFile::new_in(scratch)
    }

    /// Where a path from a status or a request is on disk, if it is inside the folder.
    pub(super) fn file(&self, path: &str) -> Option<PathBuf> {
        let is_plain =
            |part: &str| !part.is_empty() && !part.starts_with('.') && !part.contains(['\\', '\0']);
        path.split('/').all(is_plain).then(|| self.root.join(path))
    }

    /// The artifact under the present address, if its file is still there.
    pub(super) fn still_held(&self, artifact: &Artifact) -> Option<Artifact> {
        let is_there = self.file(&artifact.path).as_deref().is_some_and(Path::is_file);
        is_there.then(|| Artifact { url: self.url(&artifact.path), ..artifact.clone() })
    }

    fn url(&self, path: &str) -> String {
        format!("http://{}/{path}", self.advertised)
    }

    /// Makes `draft` an object's artifact. Of its older files only `previous` stays, for readers that are under way.
    pub(super) async fn publish(
        &self,
        folder: Folder,
        name: &str,
        revision: String,
        draft: Draft,
        previous: Option<&Artifact>,
    ) -> io::Result<Artifact> {
        let path = format!("{}/{}", folder.0, file_name(name));
        let (folder, file) = (self.root.join(folder.0), self.root.join(&path));
        let kept = previous.and_then(|previous| self.file(&previous.path));
        blocking(move || {
            std::fs::create_dir_all(&folder)?;
            draft.path.persist(&file)?;
            for other in std::fs::read_dir(&folder)? {
                let other = other?.path();
                if other != file && Some(&other) != kept.as_ref() {
                    std::fs::remove_file(other)?;
                }
            }
            Ok::<_, io::Error>(())
        })
        .await?;
        let unchanged = previous.filter(|previous| previous.digest == draft.digest);
        Ok(Artifact {
            url: self.url(&path),
            path,
            revision,
            last_update_time: unchanged
                .map_or(whole_seconds(Timestamp::now()), |same| same.last_update_time.clone()),
            digest: draft.digest,
            size: draft.size.try_into().ok(),
            metadata: Default::default(),
        })
    }

    pub(super) async fn remove(&self, folder: Folder) -> io::Result<()> {
        ignore_missing(tokio::fs::remove_dir_all(self.root.join(folder.0)).await)
    }

    pub(crate) async fn serve(self: Arc<Self>, listener: TcpListener) {
        serve::serve(listener, move |request| {
            let path =
                percent_encoding::percent_decode_str(request.uri().path()).decode_utf8_lossy();
            let file = path.strip_prefix('/').and_then(|path| self.file(path));
            let is_read = matches!(*request.method(), Method::GET | Method::HEAD);
            async move {
                match file {
                    _ if !is_read => serve::bare(StatusCode::METHOD_NOT_ALLOWED),
                    Some(file) => {
                        send_file(&file).await.unwrap_or_else(|| serve::bare(StatusCode::NOT_FOUND))
                    }
                    None => serve::bare(StatusCode::NOT_FOUND),
                }
            }
        })
        .await;
    }
}

/// The folder of one object's artifacts.
pub(super) struct Folder(String);

impl Folder {
    pub(super) fn of<K: kube::Resource<DynamicType = ()>>(object: &K) -> Self {
        Self(format!("{}/{}", K::kind(&()).to_lowercase(), Key::of(object)))
    }
}

/// Names come from upstream, and end up in a path and a URL.
fn file_name(name: &str) -> String {
    let safe = |c: char| if c.is_ascii_alphanumeric() || "+-._".contains(c) { c } else { '_' };
    truncate(name.trim_start_matches('.'), 200).chars().map(safe).collect()
}

async fn send_file(path: &Path) -> Option<Reply> {
    let file = tokio::fs::File::open(path).await.ok()?;
    let size = file.metadata().await.ok().filter(std::fs::Metadata::is_file)?.len();
    let chunks = tokio_util::io::ReaderStream::with_capacity(file, 64 << 10)
        .map_ok(hyper::body::Frame::data);
    let reply = http::Response::builder().header(header::CONTENT_LENGTH, size);
    reply.body(StreamBody::new(chunks).boxed_unsync()).ok()
}

fn ignore_missing(result: io::Result<()>) -> io::Result<()> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_path_leaves_the_folder() {
        let artifacts = Artifacts { root: "/data".into(), advertised: String::new() };
        assert_eq!(
            artifacts.file("helmchart/a/b/c-1.0.0+x.tgz"),
            Some("/data/helmchart/a/b/c-1.0.0+x.tgz".into())
        );
        for path in ["", "/etc/passwd", "../x", "a/../../x", "a//b", ".partial/x", "a\\b"] {
            assert_eq!(artifacts.file(path), None, "{path}");
        }
        assert_eq!(file_name("../../a b?.tgz"), "_.._a_b_.tgz");
    }
}
