//! Gitea and Forgejo: commit statuses and comments.

use super::comment::Thread;
use super::repository::Repository;
use super::{Endpoint, Failure, Request, Status, github};
use crate::notice::Notice;

pub(super) fn status(endpoint: &Endpoint, status: &Status<'_>) -> Result<Request, Failure> {
    Ok(github::set_status(api(endpoint)?.1, status))
}

pub(super) fn thread(endpoint: &Endpoint, notice: &Notice) -> Result<Thread, Failure> {
    github::comments(api(endpoint)?, notice)
}

fn api(endpoint: &Endpoint) -> Result<(Request, Request), Failure> {
    let repository = Repository::of(endpoint)?;
    let (owner, name) = repository.owner_and_name()?;
    let root = Request::get(repository.server.clone())
        .below(&["api", "v1"])
        .header("authorization", &format!("token {}", endpoint.token_or_password()?));
    Ok((root.clone(), root.below(&["repos", owner, name])))
}
