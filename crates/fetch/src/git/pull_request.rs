//! The one pull request from a branch, through the API of GitHub, GitLab or Gitea.

use http::{HeaderValue, Method, header};
use pawl_api::source::{GitProvider, GitRepository};
use pawl_base::{ReconcileError, truncate};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use url::Url;

use super::{GitServer, login};
use crate::download::{self, Request, Session};

const FAILED: &str = "PullRequestFailed";
const LARGEST_PAGE_MEBIBYTES: u64 = 8;
const MOST_PAGES: usize = 100;
/// Within the limits of all three forges.
const LONGEST_TITLE: usize = 250;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Forge {
    GitHub,
    GitLab,
    Gitea,
}

pub struct PullRequest<'a> {
    forge: Forge,
    head: &'a str,
    base: &'a str,
    /// The list of the repository's pull requests.
    list: Url,
    owner: String,
    session: Session,
    authorization: Option<HeaderValue>,
}

/// A pull request as a forge describes it.
struct Found(Value);

impl GitServer<'_> {
    /// The login is the GitRepository's. Beside an SSH key, its Secret needs a `token`.
    pub async fn pull_request<'a>(
        &self,
        repository: &GitRepository,
        forge: Forge,
        (head, base): (&'a str, &'a str),
    ) -> Result<PullRequest<'a>, ReconcileError> {
        let (secret, route, is_ssh) =
            (&self.access.secret, &self.access.route, self.url.scheme() == "ssh");
        let token = match repository.spec.provider {
            Some(GitProvider::Github) => {
                let account = repository.spec.service_account_name.as_deref();
                let caller = self.fetcher.identities.caller(&self.access.namespace, account);
                Some(caller.through(route).token(&login::app(secret, route)?).await?)
            }
            // Over SSH, the password is that of the key. Gitea's may be a real one, which is no token.
            _ if is_ssh || forge == Forge::Gitea => secret.text("token"),
            _ => ["token", "bearerToken", "password"].iter().find_map(|name| secret.text(name)),
        };
        let authorization = match token {
            Some(token) => Some(download::authorization("Bearer", &token)?),
            None if is_ssh => None,
            None => self.access.authorization(&self.url)?,
        };
        if authorization.is_none() {
            let message =
                "a pull request needs a token in the GitRepository's Secret, under the key token";
            return Err(ReconcileError::transient(FAILED, message));
        }
        let web = secret.text("forgeURL").map(|it| Url::parse(it.trim())).transpose();
        let web = web.map_err(|_| secret.fault("has a forgeURL that is not a URL"))?;
        let (list, owner) = list_url(forge, &self.url, web).ok_or_else(|| {
            ReconcileError::stalled(
                FAILED,
                "the GitRepository's URL does not end in OWNER/REPOSITORY",
            )
        })?;
        let session = self.fetcher.downloader.session(&list, route, self.access.timeout).await?;
        Ok(PullRequest { forge, head, base, list, owner, session, authorization })
    }
}

impl PullRequest<'_> {
    /// Opens it, or brings its text up to date, and returns its web address. `None` if someone has already closed or
    /// merged one for this very commit.
    pub async fn propose(
        &self,
        commit: &str,
        title: &str,
        body: &str,
    ) -> Result<Option<String>, ReconcileError> {
        let (body_field, body) = (self.body_field(), format!("{body}\n\n{}", mark(commit)));
        let mut fields =
            json!({ "title": truncate(title, LONGEST_TITLE).trim(), body_field: body });
        if let Some(open) = self.find_open().await? {
            if !self.is_for(&open, commit) {
                // GitLab and Gitea mark a draft in its title.
                let is_draft = open.0["draft"] == true && self.forge != Forge::GitHub;
                fields.as_object_mut().filter(|_| is_draft).map(|it| it.remove("title"));
                self.edit(&open, &fields).await?;
            }
            return Ok(Some(open.web_address()));
        }
        if self.ended(commit).await?.is_some() {
            return Ok(None);
        }
        let (head, base) = if self.forge == Forge::GitLab {
            ("source_branch", "target_branch")
        } else {
            ("head", "base")
        };
        (fields[head], fields[base]) = (json!(self.head), json!(self.base));
        Ok(Some(
            Found(self.call(Method::POST, self.list.clone(), Some(&fields)).await?).web_address(),
        ))
    }

    /// Whether one was merged while this commit was the tip of its branch.
    pub async fn has_merged(&self, commit: &str) -> Result<bool, ReconcileError> {
        Ok(self.ended(commit).await?.is_some_and(|it| it.0["merged_at"].is_string()))
    }

    /// Closes it, if it is open, and returns its web address. It loses its mark, so that it can be proposed again.
    pub async fn withdraw(&self) -> Result<Option<String>, ReconcileError> {
        let Some(open) = self.find_open().await? else { return Ok(None) };
        let (field, value) = if self.forge == Forge::GitLab {
            ("state_event", "close")
        } else {
            ("state", "closed")
        };
        let fields = json!({ field: value, self.body_field(): "This update is no longer needed." });
        self.edit(&open, &fields).await.map(|()| Some(open.web_address()))
    }

    fn body_field(&self) -> &'static str {
        if self.forge == Forge::GitLab { "description" } else { "body" }
    }

    fn is_for(&self, Found(it): &Found, commit: &str) -> bool {
        it[self.body_field()].as_str().is_some_and(|body| body.contains(&mark(commit)))
    }

    async fn ended(&self, commit: &str) -> Result<Option<Found>, ReconcileError> {
        let recent = self.page("all", 1).await?;
        Ok(recent.into_iter().find(|it| self.is_ours(it) && self.is_for(it, commit)))
    }

    async fn find_open(&self) -> Result<Option<Found>, ReconcileError> {
        for number in 1..=MOST_PAGES {
            let page = self
                .page(if self.forge == Forge::GitLab { "opened" } else { "open" }, number)
                .await?;
            // Only Gitea cannot filter by branch.
            let is_last = page.is_empty() || self.forge != Forge::Gitea;
            let found = page.into_iter().find(|it| self.is_ours(it));
            if found.is_some() || is_last {
                return Ok(found);
            }
        }
        Err(ReconcileError::transient(FAILED, "the repository has too many open pull requests"))
    }

    async fn page(&self, state: &str, number: usize) -> Result<Vec<Found>, ReconcileError> {
        let (mut url, owned_head) = (self.list.clone(), format!("{}:{}", self.owner, self.head));
        let filter = match self.forge {
            Forge::GitHub => [("head", &*owned_head), ("base", self.base)],
            Forge::GitLab => [("source_branch", self.head), ("target_branch", self.base)],
            Forge::Gitea => {
                [("sort", if state == "all" { "recentupdate" } else { "oldest" }), ("limit", "50")]
            }
        };
        url.query_pairs_mut()
            .extend_pairs(filter)
            .extend_pairs([("state", state), ("page", &number.to_string())]);
        match self.call(Method::GET, url, None).await? {
            Value::Array(page) => Ok(page.into_iter().map(Found).collect()),
            _ => Err(not_a_forge(&self.list)),
        }
    }

    /// Anyone can open one from a fork's branch of the same name.
    fn is_ours(&self, Found(it): &Found) -> bool {
        match self.forge {
            Forge::GitLab => {
                it["source_branch"] == self.head
                    && it["target_branch"] == self.base
                    && it["source_project_id"] == it["target_project_id"]
            }
            Forge::GitHub | Forge::Gitea => {
                it["head"]["ref"] == self.head
                    && it["base"]["ref"] == self.base
                    && it["head"]["repo"]["id"] == it["base"]["repo"]["id"]
            }
        }
    }

    async fn edit(&self, Found(it): &Found, fields: &Value) -> Result<(), ReconcileError> {
        let (method, number) = if self.forge == Forge::GitLab {
            (Method::PUT, "iid")
        } else {
            (Method::PATCH, "number")
        };
        let (mut url, number) =
            (self.list.clone(), it[number].as_u64().ok_or_else(|| not_a_forge(&self.list))?);
        url.set_path(&format!("{}/{number}", self.list.path()));
        self.call(method, url, Some(fields)).await.map(drop)
    }

    async fn call(
        &self,
        method: Method,
        url: Url,
        body: Option<&Value>,
    ) -> Result<Value, ReconcileError> {
        let mut request = Request::get(url, LARGEST_PAGE_MEBIBYTES)
            .with(header::AUTHORIZATION, self.authorization.clone());
        if let Some(body) = body {
            request = request.post("application/json", body.to_string());
        }
        let reply = self.session.fetch::<Vec<u8>>(&Request { method, ..request }).await;
        let reply = reply.map_err(|error| error.into_error(FAILED).during("the pull request"))?;
        serde_json::from_slice(&reply.body).map_err(|_| not_a_forge(&self.list))
    }
}

impl Found {
    fn web_address(&self) -> String {
        let address = self.0["html_url"].as_str().or(self.0["web_url"].as_str());
        super::protocol::printable(address.unwrap_or_default().as_bytes())
    }
}

/// Says which commit a pull request was for. Some forges report the branch's present tip even for an old one.
fn mark(commit: &str) -> String {
    format!("<!-- pawl: {commit} -->")
}

fn not_a_forge(url: &Url) -> ReconcileError {
    ReconcileError::transient(
        FAILED,
        format!("the answer from {} is not that kind of forge's", download::printable(url)),
    )
}

/// With the repository's owner. `web` is where the forge is served; by default that is the root of the Git host.
fn list_url(forge: Forge, git: &Url, web: Option<Url>) -> Option<(Url, String)> {
    let origin = match git.scheme() {
        "ssh" => format!("https://{}", git.host_str()?),
        _ => git.origin().ascii_serialization(),
    };
    let mut url = web.or_else(|| origin.parse().ok())?;
    let path = git
        .path()
        .strip_prefix(&format!("{}/", url.path().trim_end_matches('/')))
        .unwrap_or(git.path());
    let path = percent_decode_str(path.trim_matches('/')).decode_utf8_lossy();
    let path = path.strip_suffix(".git").unwrap_or(&path);
    let ((owner, name), host) = (path.rsplit_once('/')?, url.host_str()?.to_owned());
    let parts = match forge {
        Forge::GitLab => vec!["api", "v4", "projects", path, "merge_requests"],
        Forge::Gitea => vec!["api", "v1", "repos", owner, name, "pulls"],
        Forge::GitHub
            if ["github.com", "ssh.github.com"].contains(&&*host) || host.ends_with(".ghe.com") =>
        {
            url.set_host(Some(&format!("api.{}", host.trim_start_matches("ssh.")))).ok()?;
            vec!["repos", owner, name, "pulls"]
        }
        Forge::GitHub => vec!["api", "v3", "repos", owner, name, "pulls"],
    };
    url.path_segments_mut().ok()?.pop_if_empty().extend(parts);
    Some((url, owner.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::Forge::{GitHub, GitLab, Gitea};
    use super::*;

    #[test]
    fn the_api_is_found_from_the_address_of_the_repository() {
        for (forge, git, web, expected) in [
            (
                GitHub,
                "ssh://git@github.com/a/b.git",
                None,
                "https://api.github.com/repos/a/b/pulls",
            ),
            (GitHub, "https://u:p@git.test/a/b/", None, "https://git.test/api/v3/repos/a/b/pulls"),
            (
                GitLab,
                "ssh://git@git.test:22/a/b/c",
                None,
                "https://git.test/api/v4/projects/a%2Fb%2Fc/merge_requests",
            ),
            (
                Gitea,
                "http://git.test:3000/a/b",
                None,
                "http://git.test:3000/api/v1/repos/a/b/pulls",
            ),
            (
                Gitea,
                "https://git.test/in/a/b",
                Some("https://git.test/in/"),
                "https://git.test/in/api/v1/repos/a/b/pulls",
            ),
            (
                Gitea,
                "ssh://git@ssh.test/a/b",
                Some("https://git.test/in"),
                "https://git.test/in/api/v1/repos/a/b/pulls",
            ),
        ] {
            let found = list_url(forge, &git.parse().unwrap(), web.map(|it| it.parse().unwrap()));
            assert_eq!(found.unwrap().0.as_str(), expected);
        }
    }
}
