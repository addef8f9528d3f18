//! GitLab: commit statuses and comments. The address ends in the project's path or its number.

use http::Method;
use serde_json::json;

use super::comment::{self, Thread};
use super::repository::Repository;
use super::{Endpoint, Failure, Request, Status};
use crate::commit::CommitState;
use crate::notice::Notice;

pub(super) fn status(endpoint: &Endpoint, status: &Status<'_>) -> Result<Request, Failure> {
    let state = match status.state {
        CommitState::Pending => "running",
        CommitState::Success => "success",
        CommitState::Failure => "failed",
    };
    Ok(api(endpoint)?.1.below(&["statuses", status.commit]).posting(
        &json!({ "state": state, "name": status.name, "description": status.description }),
    ))
}

pub(super) fn thread(endpoint: &Endpoint, notice: &Notice) -> Result<Thread, Failure> {
    let (root, project) = api(endpoint)?;
    let comments = project.below(&["merge_requests", &comment::number(notice)?, "notes"]);
    Ok(Thread {
        user: root.below(&["user"]),
        edit: comments.clone().method(Method::PUT),
        comments,
        marker: "flux-mr-comment-key",
    })
}

fn api(endpoint: &Endpoint) -> Result<(Request, Request), Failure> {
    let Repository { server, path } = Repository::of(endpoint)?;
    let root = Request::get(server)
        .below(&["api", "v4"])
        .header("private-token", endpoint.token_or_password()?);
    Ok((root.clone(), root.below(&["projects", &path.join("/")])))
}
