//! The commit statuses of Azure DevOps, with a personal access token.

use serde_json::json;

use super::repository::Repository;
use super::{Endpoint, Failure, Request, Status};
use crate::commit::CommitState;
use crate::notice::Notice;

pub(super) fn request(
    endpoint: &Endpoint,
    notice: &Notice,
    status: &Status<'_>,
) -> Result<Request, Failure> {
    let Repository { server, path } = Repository::of(endpoint)?;
    let [organization, project, _, name] = &path[..] else {
        return Err(Failure::again("its address must end in ORGANIZATION/PROJECT/_git/REPOSITORY"));
    };
    let state = match status.state {
        CommitState::Pending => "pending",
        CommitState::Success => "succeeded",
        CommitState::Failure => "error",
    };
    let genre =
        notice.metadata.get("summary").map_or("fluxcd".to_owned(), |it| format!("fluxcd:{it}"));
    let payload = json!({ "state": state, "description": status.description, "context": { "genre": genre, "name": status.name } });
    let request = Request::json(server, &payload).below(&[
        organization,
        project,
        "_apis",
        "git",
        "repositories",
        name,
        "commits",
        status.commit,
        "statuses",
    ]);
    Ok(request.query("api-version", "6.0").basic(("", endpoint.token()?)))
}
