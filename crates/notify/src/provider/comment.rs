//! Keeps one comment on a pull request up to date for each object.

use serde_json::{Value, json};

use super::{Client, Endpoint, Failure, Request, escape};
use crate::notice::Notice;

/// The metadata that names the pull request.
pub(super) const NUMBER: &str = "change_request";
const PAGE: usize = 100;
const MOST_PAGES: usize = 10;

/// A forge's requests for the comments of one pull request.
pub(super) struct Thread {
    /// It gives the user whom the token belongs to.
    pub(super) user: Request,
    pub(super) comments: Request,
    /// It lacks the comment's ID and the body.
    pub(super) edit: Request,
    /// Flux's, so that its comments are kept up to date too.
    pub(super) marker: &'static str,
}

pub(super) fn number(notice: &Notice) -> Result<String, Failure> {
    let number = notice.metadata.get(NUMBER).and_then(|it| it.trim().parse::<u64>().ok());
    number
        .map(|it| it.to_string())
        .ok_or(Failure::Refused(format!("the metadata {NUMBER} is not a number")))
}

impl Thread {
    pub(super) async fn post(
        self,
        client: &Client,
        endpoint: &Endpoint,
        notice: &Notice,
    ) -> Result<(), Failure> {
        let marker = format!(
            "<!-- {}:{}/{}/{}/{} -->",
            self.marker,
            endpoint.uid,
            notice.kind(),
            notice.namespace(),
            notice.name()
        );
        let body = json!({ "body": format!("{marker}\n\n{}", escape::commonmark(notice)) });
        let request = match self.find(client, endpoint, &marker).await? {
            Some(id) => {
                self.edit.clone().below(&[&id.to_string()]).posting(&body).method(self.edit.method)
            }
            None => self.comments.posting(&body),
        };
        client.send(request).await.map(drop)
    }

    /// Anyone can write the marker, so the comment must be ours too.
    async fn find(
        &self,
        client: &Client,
        endpoint: &Endpoint,
        marker: &str,
    ) -> Result<Option<u64>, Failure> {
        let own = match &endpoint.app_login {
            Some(name) => name.clone(),
            None => login(&client.send(self.user.clone()).await?).to_owned(),
        };
        for page in 1..=MOST_PAGES {
            let listed = client
                .send(
                    self.comments
                        .clone()
                        .query("per_page", &PAGE.to_string())
                        .query("page", &page.to_string()),
                )
                .await?;
            let comments = pawl_cluster::items(&listed);
            let is_ours = |it: &&Value| {
                pawl_cluster::text(&it["body"]).starts_with(marker)
                    && login(it.get("author").unwrap_or(&it["user"])) == own
            };
            let found = comments.iter().find(is_ours).and_then(|it| it["id"].as_u64());
            if found.is_some() || comments.len() != PAGE {
                return Ok(found);
            }
        }
        Ok(None)
    }
}

fn login(user: &Value) -> &str {
    user["login"].as_str().or(user["username"].as_str()).unwrap_or_default()
}
