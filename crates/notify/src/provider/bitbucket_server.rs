//! The build statuses of Bitbucket Server and Data Center.

use super::repository::Repository;
use super::{Endpoint, Failure, Request, Status, bitbucket};
use crate::notice::Notice;

pub(super) fn request(
    endpoint: &Endpoint,
    notice: &Notice,
    status: &Status<'_>,
) -> Result<Request, Failure> {
    let Repository { server, path } = Repository::of(endpoint)?;
    let [context @ .., "scm", project, name] = &Vec::from_iter(path.iter().map(String::as_str))[..]
    else {
        return Err(Failure::again("its address must end in /scm/PROJECT/REPOSITORY.git"));
    };
    endpoint.token().map(drop).or_else(|error| endpoint.login().map(drop).ok_or(error))?;
    let page = Request::get(server.clone())
        .below(context)
        .below(&["scm", project, &format!("{name}.git")])
        .url;
    let payload = bitbucket::build(
        status,
        format!("{} [{}]", notice.short_title(), status.description),
        page.as_str(),
    );
    let request = Request::json(server, &payload).below(context).below(&[
        "rest",
        "api",
        "latest",
        "projects",
        project,
        "repos",
        name,
        "commits",
        status.commit,
        "builds",
    ]);
    Ok(request
        .basic(endpoint.login())
        .bearer(endpoint.token.as_deref())
        .header("x-atlassian-token", "no-check")
        .header("x-requested-with", "XMLHttpRequest"))
}
