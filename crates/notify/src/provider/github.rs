//! GitHub and GitHub Enterprise: commit statuses, comments, and events for Actions.

use http::Method;
use serde_json::json;

use super::comment::{self, Thread};
use super::repository::Repository;
use super::{Endpoint, Failure, Request, Status};
use crate::commit::CommitState;
use crate::notice::Notice;

pub(super) fn status(endpoint: &Endpoint, status: &Status<'_>) -> Result<Request, Failure> {
    Ok(set_status(api(endpoint)?.1, status))
}

pub(super) fn thread(endpoint: &Endpoint, notice: &Notice) -> Result<Thread, Failure> {
    comments(api(endpoint)?, notice)
}

pub(super) fn dispatch(endpoint: &Endpoint, notice: &Notice) -> Result<Request, Failure> {
    let kind = format!("{}/{}.{}", notice.kind(), notice.name(), notice.namespace());
    Ok(api(endpoint)?
        .1
        .below(&["dispatches"])
        .posting(&json!({ "event_type": kind, "client_payload": notice })))
}

/// The root of the API, and the repository in it.
fn api(endpoint: &Endpoint) -> Result<(Request, Request), Failure> {
    let repository = Repository::of(endpoint)?;
    let (mut root, (owner, name)) =
        (Request::get(repository.server.clone()), repository.owner_and_name()?);
    match repository.server.host_str().unwrap_or_default() {
        "github.com" => _ = root.url.set_host(Some("api.github.com")),
        host if host.starts_with("api.") || host.contains(".api.") => {}
        _ => root = root.below(&["api", "v3"]),
    }
    let root =
        root.bearer(endpoint.token_or_password()?).header("accept", "application/vnd.github+json");
    Ok((root.clone(), root.below(&["repos", owner, name])))
}

/// Gitea takes this request too, as it does those of `comments`.
pub(super) fn set_status(repository: Request, status: &Status<'_>) -> Request {
    let state = match status.state {
        CommitState::Pending => "pending",
        CommitState::Success => "success",
        CommitState::Failure => "failure",
    };
    repository.below(&["statuses", status.commit]).posting(
        &json!({ "state": state, "context": status.name, "description": status.description }),
    )
}

pub(super) fn comments(
    (root, repository): (Request, Request),
    notice: &Notice,
) -> Result<Thread, Failure> {
    Ok(Thread {
        user: root.below(&["user"]),
        comments: repository.clone().below(&["issues", &comment::number(notice)?, "comments"]),
        edit: repository.below(&["issues", "comments"]).method(Method::PATCH),
        marker: "flux-pr-comment-key",
    })
}
