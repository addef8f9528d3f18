//! Hands out artifacts over HTTP.

use std::path::PathBuf;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use tokio_util::io::ReaderStream;

use super::Artifacts;

impl Artifacts {
    pub fn router(self: Arc<Self>) -> Router {
        Router::new().route("/{*path}", get(download)).with_state(self)
    }
}

async fn download(State(artifacts): State<Arc<Artifacts>>, Path(path): Path<String>) -> Response {
    send_file(artifacts.file(&path)).await.unwrap_or_else(|| {
        artifacts.report_loss(&path);
        pawl_base::plain(StatusCode::NOT_FOUND).into_response()
    })
}

async fn send_file(path: Option<PathBuf>) -> Option<Response> {
    let file = tokio::fs::File::open(path?).await.ok()?;
    let size = file.metadata().await.ok().filter(std::fs::Metadata::is_file)?.len();
    let body = Body::from_stream(ReaderStream::with_capacity(file, 64 << 10));
    Some(([(header::CONTENT_LENGTH, size)], body).into_response())
}
