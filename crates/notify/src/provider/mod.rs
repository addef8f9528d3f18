//! The services that take messages. Each has a file with a pure function from a notice to its requests.

mod alertmanager;
mod azure_devops;
mod bitbucket;
mod bitbucket_server;
mod comment;
mod datadog;
mod discord;
mod endpoint;
mod escape;
mod generic;
mod gitea;
mod github;
mod github_app;
mod gitlab;
mod google_chat;
mod grafana;
mod lark;
mod matrix;
mod opsgenie;
mod otel;
mod pagerduty;
mod repository;
mod request;
mod rocket;
mod sentry;
mod slack;
mod teams;
mod telegram;
mod webex;
mod zulip;

use std::sync::Arc;
use std::time::Duration;

use pawl_api::notification::{Provider, ProviderType};
use pawl_base::ReconcileError;
use pawl_cluster::Expression;
use pawl_fetch::Fetcher;
use serde_json::json;

use crate::commit::CommitState;
use crate::notice::{Notice, Role};
use comment::Thread;
use endpoint::Endpoint;
use request::{Client, Request};

/// No message holds a URL, a header or an answer's text, since any of these may be secret.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    /// The service or the settings are at fault, so the message waits.
    #[error("{why}")]
    Again { why: String, after: Duration },
    /// The service does not take this message.
    #[error("{0}")]
    Refused(String),
}

impl Failure {
    pub(crate) fn again(why: impl Into<String>) -> Self {
        Self::Again { why: why.into(), after: Duration::ZERO }
    }
}

impl From<ReconcileError> for Failure {
    fn from(error: ReconcileError) -> Self {
        Self::again(error.message)
    }
}

/// What a type of Provider is for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Messages,
    /// Like `Messages`, and also each success of a Kustomization.
    AllEvents,
    Comments,
    Statuses,
}

impl Purpose {
    pub(crate) fn of(kind: ProviderType) -> Self {
        use ProviderType::*;
        match kind {
            Generic | GenericHmac => Self::AllEvents,
            GiteaPullRequestComment | GitHubPullRequestComment | GitLabMergeRequestComment => {
                Self::Comments
            }
            AzureDevOps | Bitbucket | BitbucketServer | Gitea | GitHub | GitLab => Self::Statuses,
            _ => Self::Messages,
        }
    }

    pub(crate) fn takes(self, notice: &Notice) -> bool {
        let is_status = matches!(notice.role, Role::Status { .. });
        match self {
            Self::Statuses => is_status,
            _ if is_status => false,
            Self::Messages => !notice.metadata.contains_key("commit_status"),
            Self::AllEvents => true,
            Self::Comments => notice.metadata.contains_key(comment::NUMBER),
        }
    }
}

/// A commit's status, under the name that tells it from the statuses of other objects and clusters.
struct Status<'a> {
    name: String,
    commit: &'a str,
    state: CommitState,
    description: &'a str,
}

enum Exchange {
    Requests(Vec<Request>),
    Comment(Box<Thread>),
}

/// Only Alertmanager is given more than one notice.
pub(crate) async fn send(
    fetcher: &Fetcher,
    provider: &Provider,
    notices: &[Arc<Notice>],
) -> Result<(), Failure> {
    let (purpose, timeout) = (Purpose::of(provider.spec.kind), provider.spec.timeout());
    // The Provider may have been made or changed since these were queued.
    let notices = Vec::from_iter(notices.iter().map(|it| &**it).filter(|it| purpose.takes(it)));
    let Some(first) = notices.first() else { return Ok(()) };
    let (mut endpoint, route) = Endpoint::read(fetcher, provider).await?;
    let client = Client { http: fetcher.client(&route).await?, timeout, purpose };
    github_app::sign_in(&client, provider.spec.kind, &mut endpoint).await?;
    match exchange(provider, &endpoint, first, &notices)? {
        Exchange::Requests(requests) => {
            for request in requests {
                client.send(request).await?;
            }
            Ok(())
        }
        Exchange::Comment(thread) => thread.post(&client, &endpoint, first).await,
    }
}

fn exchange(
    provider: &Provider,
    endpoint: &Endpoint,
    notice: &Notice,
    all: &[&Notice],
) -> Result<Exchange, Failure> {
    use ProviderType::*;
    let (kind, status) = (provider.spec.kind, || status(provider, notice));
    let comment = |thread: Result<Thread, Failure>| Ok(Exchange::Comment(Box::new(thread?)));
    let request = match kind {
        Alertmanager => return alertmanager::requests(endpoint, all).map(Exchange::Requests),
        PagerDuty => return pagerduty::requests(endpoint, notice).map(Exchange::Requests),
        GiteaPullRequestComment => return comment(gitea::thread(endpoint, notice)),
        GitHubPullRequestComment => return comment(github::thread(endpoint, notice)),
        GitLabMergeRequestComment => return comment(gitlab::thread(endpoint, notice)),
        AzureDevOps => azure_devops::request(endpoint, notice, &status()?),
        Bitbucket => bitbucket::request(endpoint, notice, &status()?),
        BitbucketServer => bitbucket_server::request(endpoint, notice, &status()?),
        Gitea => gitea::status(endpoint, &status()?),
        GitHub => github::status(endpoint, &status()?),
        GitLab => gitlab::status(endpoint, &status()?),
        Datadog => datadog::request(endpoint, notice),
        Discord => discord::request(endpoint, notice),
        Generic => generic::request(endpoint, notice),
        GenericHmac => generic::signed(endpoint, notice),
        GitHubDispatch => github::dispatch(endpoint, notice),
        GoogleChat => google_chat::request(endpoint, notice),
        Grafana => grafana::request(endpoint, notice),
        Lark => lark::request(endpoint, notice),
        Matrix => matrix::request(endpoint, notice),
        MsTeams => teams::request(endpoint, notice),
        Opsgenie => opsgenie::request(endpoint, notice),
        Otel => otel::request(endpoint, notice),
        Rocket => rocket::request(endpoint, notice),
        Sentry => sentry::request(endpoint, notice),
        Slack => slack::request(endpoint, notice),
        Telegram => telegram::request(endpoint, notice),
        Webex => webex::request(endpoint, notice),
        Zulip => zulip::request(endpoint, notice),
        AzureEventHub | GooglePubSub | Nats => {
            Err(Failure::Refused(format!("pawl does not support the type {kind}")))
        }
    };
    Ok(Exchange::Requests(vec![request?]))
}

fn status<'a>(provider: &Provider, notice: &'a Notice) -> Result<Status<'a>, Failure> {
    let Role::Status { commit, state, description } = &notice.role else {
        return Err(Failure::Refused("the message is not about a commit".to_owned()));
    };
    let name = match Expression::of_optional(
        "spec.commitStatusExpr",
        provider.spec.commit_status_expr.as_deref(),
    )? {
        Some(expression) => {
            let value = expression
                .value(&json!({ "event": notice, "alert": *notice.alert, "provider": provider }));
            let value = value.map_err(|error| {
                Failure::Refused(format!("spec.commitStatusExpr fails: {error}"))
            })?;
            value
                .as_str()
                .filter(|it| !it.is_empty())
                .ok_or(Failure::again("spec.commitStatusExpr gives no text"))?
                .to_owned()
        }
        None => {
            let uid = provider.metadata.uid.as_deref().unwrap_or_default();
            format!("{}/{}", notice.short_title(), uid.split('-').next().unwrap_or_default())
        }
    };
    // GitHub takes no more.
    Ok(Status { name, commit, state: *state, description: pawl_base::truncate(description, 140) })
}
