//! Posts events to notification-controller, which turns them into alerts.

use std::time::Duration;

use http::header::CONTENT_TYPE;
use pawl_base::{retry, with_causes};
use serde_json::Value;
use tokio::sync::mpsc;
use url::Url;

/// Posts one event at a time, so that they arrive in order.
pub(super) async fn forward(
    mut events: mpsc::Receiver<Value>,
    client: reqwest::Client,
    address: Url,
) {
    while let Some(event) = events.recv().await {
        let post = || async {
            let request = client.post(address.clone()).header(CONTENT_TYPE, "application/json");
            request
                .timeout(Duration::from_secs(5))
                .body(event.to_string())
                .send()
                .await?
                .error_for_status()
        };
        match retry::briefly(
            |error: &reqwest::Error| error.status().is_none_or(|it| it.is_server_error()),
            post,
        )
        .await
        {
            // notification-controller answers 429 to a duplicate event, which is no failure.
            Err(error) if error.status() != Some(http::StatusCode::TOO_MANY_REQUESTS) => {
                tracing::warn!(
                    error = with_causes(&error.without_url()),
                    "cannot post an event to --events-addr"
                );
            }
            _ => {}
        }
    }
}
