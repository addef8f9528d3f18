//! `pawl notify`.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use kube::ResourceExt;
use kube::core::ApiResource;
use pawl_api::notification::{Provider, TEST, TEST_RESULT};
use serde_json::json;

use super::connect::Connection;
use super::handle::{self, Handle};
use super::installations::check_running;
use super::output;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Have the controller send a message to a Provider, and show whether that worked
    #[command(after_help = "Example:\n  pawl notify test slack -n flux-system")]
    Test {
        provider: String,
        /// For a type that sets statuses: the full hash of the commit that gets one
        #[arg(long, value_name = "HASH")]
        commit: Option<String>,
        /// For a type that comments: the pull request that gets the comment
        #[arg(long, value_name = "NUMBER")]
        pull_request: Option<u64>,
        /// How long to wait for the controller
        #[arg(long, value_name = "DURATION", default_value = "1m")]
        timeout: pawl_api::Duration,
    },
}

pub(super) async fn run(command: Command, connection: &Connection) -> Result<()> {
    let Command::Test { provider, commit, pull_request, timeout } = command;
    let handle =
        Handle::of(connection.client().await?, ApiResource::erase::<Provider>(&()), &provider)?;
    ensure!(
        !handle::is_suspended(&handle.get().await?),
        "{handle} is suspended; `pawl resume` lifts that"
    );
    check_running(&handle.client, &handle.key.namespace).await?;
    let token = jiff::Timestamp::now().to_string();
    let named = [
        ("test", Some(token.clone())),
        ("commit", commit),
        ("change_request", pull_request.map(|it| it.to_string())),
    ];
    let request = serde_json::Value::from_iter(
        named.into_iter().filter_map(|(name, value)| Some((name, value?))),
    );
    handle.patch(json!({ "metadata": { "annotations": { TEST: request.to_string() } } })).await?;
    let answer = async {
        loop {
            if let Some(error) = handle
                .get()
                .await?
                .annotations()
                .get(TEST_RESULT)
                .and_then(|it| it.strip_prefix(&token))
            {
                return anyhow::Ok(output::one_line(error.trim()));
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    };
    let answer = tokio::time::timeout(timeout.get(), answer).await;
    // A request that stayed would be sent by surprise, when a controller starts.
    handle
        .patch(json!({ "metadata": { "annotations": { TEST: null, TEST_RESULT: null } } }))
        .await?;
    let Ok(error) = answer else {
        bail!("no controller has answered within {timeout}; does one run with `notify`?")
    };
    let error = error?;
    ensure!(error.is_empty(), "{handle}: {error}");
    output::success(format_args!("{handle} has taken the message"));
    Ok(())
}
