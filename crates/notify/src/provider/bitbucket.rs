//! Bitbucket Cloud's commit statuses.

use aws_lc_rs::digest;
use serde_json::{Value, json};

use super::repository::Repository;
use super::{Endpoint, Failure, Request, Status};
use crate::commit::CommitState;
use crate::notice::Notice;

const API: &str = "https://api.bitbucket.org/2.0";

pub(super) fn request(
    endpoint: &Endpoint,
    notice: &Notice,
    status: &Status<'_>,
) -> Result<Request, Failure> {
    let repository = Repository::of(endpoint)?;
    let (owner, name) = repository.owner_and_name()?;
    let login = endpoint
        .token()?
        .split_once(':')
        .ok_or(Failure::again("its token must be USER:PASSWORD"))?;
    let api =
        Request::get(API.parse().map_err(|_| Failure::again("Bitbucket's address is not a URL"))?)
            .basic(login);
    let payload = build(status, notice.short_title(), "https://bitbucket.org");
    Ok(api
        .below(&["repositories", owner, name, "commit", status.commit, "statuses", "build"])
        .posting(&payload))
}

/// Bitbucket Server takes the same.
pub(super) fn build(status: &Status<'_>, name: String, url: &str) -> Value {
    let state = match status.state {
        CommitState::Pending => "INPROGRESS",
        CommitState::Success => "SUCCESSFUL",
        CommitState::Failure => "FAILED",
    };
    // A key has at most 40 characters.
    let key =
        hex::encode(digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, status.name.as_bytes()));
    json!({ "state": state, "key": key, "name": name, "description": status.description, "url": url })
}
