//! Empties one Provider's outbox, in order. Each Provider has a courier of its own, so none holds up another.

use std::sync::Arc;
use std::time::Duration;

use kube::{Resource, ResourceExt};
use pawl_api::Key;
use pawl_api::notification::{Alert, EventSeverity, Provider, TEST, TEST_RESULT};
use pawl_base::retry::{self, Backoff};
use pawl_controller::{Event, Involved, Severity};

use crate::Notifier;
use crate::commit::{CommitState, commit_in};
use crate::dispatch::Outcome;
use crate::notice::{Metadata, Notice, Role};
use crate::outbox::Delivery;
use crate::provider::{self, Failure, Purpose};

const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// An event that could not be delivered for so long is no longer of use.
const OLDEST_EVENT_SECONDS: i64 = 3600;

impl Notifier {
    pub(crate) async fn deliver_all(self: Arc<Self>, key: Key) {
        let mut backoff = Backoff::between_passes();
        while let Some((delivery, notices)) = self.change(|it| it.due(&key)) {
            let is_stale = matches!(&delivery, Delivery::Event(it) if jiff::Timestamp::now().as_second() - it.timestamp.0.as_second() > OLDEST_EVENT_SECONDS);
            if is_stale {
                self.change(|it| it.finish(&key, Outcome::Dropped));
                continue;
            }
            let result = match self.providers.get(&key) {
                Some(it) => provider::send(&self.sources.fetcher, &it, &notices).await,
                None => Err(Failure::again(
                    self.providers.read_error(&key).map_or("it does not exist".to_owned(), |it| {
                        format!("it cannot be read: {it}")
                    }),
                )),
            };
            self.note(&key, &notices, result.as_ref().err()).await;
            match result {
                Ok(()) => self.change(|it| it.finish(&key, Outcome::Delivered)),
                Err(Failure::Refused(_)) => self.change(|it| it.finish(&key, Outcome::Dropped)),
                Err(Failure::Again { after, .. }) => {
                    tokio::time::sleep(
                        backoff.next_delay().min(LONGEST_PAUSE).max(retry::at_least(after)),
                    )
                    .await;
                    continue;
                }
            }
            backoff.reset();
        }
    }

    /// Counts a try, and tells of each new kind of error once.
    async fn note(&self, key: &Key, notices: &[Arc<Notice>], failure: Option<&Failure>) {
        let error = failure.map(ToString::to_string);
        let is_news = self.dispatcher.lock().outboxes.get_mut(key).is_some_and(|outbox| {
            outbox.errors += u64::from(error.is_some());
            std::mem::replace(&mut outbox.error, error.clone()) != error
        });
        let Some((failure, notice)) = failure.zip(notices.first()).filter(|_| is_news) else {
            return;
        };
        let next = if matches!(failure, Failure::Refused(_)) {
            "pawl goes on with the next message"
        } else {
            "pawl keeps trying"
        };
        let message =
            format!("cannot tell Provider {key} about {}: {failure}. {next}", notice.title());
        let event = Event::new(Severity::Warning, "NotificationDispatchFailed", message);
        self.alerts.announce(&notice.alert, event.clone()).await;
        if let Some(provider) = self.providers.get(key) {
            self.providers.announce(&provider, event).await;
        }
    }

    /// Sends the message that `pawl notify test` has asked for, if it has.
    pub(crate) async fn answer_test(self: Arc<Self>, key: Key) {
        let Some(provider) = self.providers.get(&key).filter(|it| self.providers.is_ours(it))
        else {
            return;
        };
        let annotation = |name| provider.annotations().get(name).map_or("", String::as_str);
        let mut metadata: Metadata = serde_json::from_str(annotation(TEST)).unwrap_or_default();
        let Some(token) = metadata
            .remove("test")
            .filter(|it| annotation(TEST_RESULT).split(' ').next() != Some(it))
        else {
            return;
        };
        let result = match test_notice(&provider, metadata) {
            _ if self.is_idle() => {
                Err(Failure::again("pawl leaves notifications to Flux's notification-controller"))
            }
            Ok(notice) => {
                provider::send(&self.sources.fetcher, &provider, &[Arc::new(notice)]).await
            }
            Err(failure) => Err(failure),
        };
        let answer = result.map_or_else(|failure| format!("{token} {failure}"), |()| token.clone());
        if let Err(error) = self.providers.annotate(&provider, TEST_RESULT, Some(&answer)).await {
            tracing::warn!(%error, provider = %key, "cannot record the result of the test");
        }
    }
}

fn test_notice(provider: &Provider, metadata: Metadata) -> Result<Notice, Failure> {
    let alert = Arc::new(Alert { metadata: provider.metadata.clone(), spec: Default::default() });
    let involved = Involved {
        reference: provider.object_ref(&()),
        labels: Default::default(),
        reporter: "pawl",
    };
    let notice = Notice::new(&alert, (&involved, &Default::default()), EventSeverity::Info, "Test");
    let mut notice = Notice {
        message: "This is a test, sent by `pawl notify test`".to_owned(),
        metadata,
        ..notice
    };
    let purpose = Purpose::of(provider.spec.kind);
    if purpose == Purpose::Statuses {
        let commit = commit_in(&notice.metadata)
            .ok_or(Failure::again("it sets a commit's status, so give a full hash in --commit"))?;
        notice.role = Role::Status {
            commit: commit.to_owned(),
            state: CommitState::Success,
            description: "test".to_owned(),
        };
    }
    purpose
        .takes(&notice)
        .then_some(notice)
        .ok_or(Failure::again("it writes comments, so give --pull-request"))
}
