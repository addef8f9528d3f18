//! Runs the dispatcher: follows Alerts and Providers, starts couriers, and saves the ledgers.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::ResourceExt;
use parking_lot::Mutex;
use pawl_api::Key;
use pawl_api::notification::{ANNOUNCED, Alert, Provider};
use pawl_artifact::Sources;
use pawl_base::retry::Backoff;
use pawl_cluster::{Resource, has_finalizer};
use pawl_controller::{
    Event, Involved, Listener, Metrics, Observation, Options, Severity, Shard, Store, Stored,
    Triggers,
};
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;

use crate::dispatch::{Audience, Dispatcher};
use crate::ledger::Ledger;
use crate::metrics::ProviderMetrics;
use crate::releases::{Deployers, Inquiry};
use crate::rule::Rule;

/// Alertmanager wants to hear this often of what still fires.
const TICK: Duration = Duration::from_secs(60);
const AFTER_REFUSAL: Duration = Duration::from_secs(600);
const BETWEEN_SAVES: Duration = Duration::from_millis(500);
const BETWEEN_INQUIRIES: Duration = Duration::from_secs(2);
/// By then each object has had a pass, however many there are.
const TIME_TO_SEE_ALL: Duration = Duration::from_secs(3600);

pub struct Settings {
    pub options: Options,
    pub shard: Option<Shard>,
    /// True while Flux's notification-controller does the work.
    pub is_idle: watch::Receiver<bool>,
}

pub struct Notifier {
    pub(crate) dispatcher: Mutex<Dispatcher>,
    pub(crate) alerts: Arc<Store<Alert>>,
    pub(crate) providers: Arc<Store<Provider>>,
    pub(crate) sources: Arc<Sources>,
    settings: Settings,
    /// The annotation with this shard's ledger.
    ledger_name: String,
    has_changed: Notify,
    may_be_unsaved: Notify,
}

impl Listener for Notifier {
    fn observed(&self, observation: Observation) {
        self.change(|it| it.observed(observation));
    }

    fn happened(&self, involved: &Involved, event: &Event) {
        self.change(|it| it.happened(involved, event, Instant::now()));
    }

    fn left(&self, kind: &str, key: &Key, is_deleted: bool) {
        self.change(|it| it.left(&(kind.to_owned(), key.clone()), is_deleted));
    }
}

impl Notifier {
    /// The stores have had their first listing. Make it the listener before any controller starts, and then `run` it.
    pub async fn new(
        alerts: Arc<Store<Alert>>,
        providers: Arc<Store<Provider>>,
        sources: Arc<Sources>,
        settings: Settings,
        metrics: &Metrics,
    ) -> Arc<Self> {
        let ledger_name = settings
            .shard
            .as_ref()
            .map_or(ANNOUNCED.to_owned(), |it| format!("{ANNOUNCED}-{}", it.id));
        let (dispatcher, has_changed, may_be_unsaved) = Default::default();
        let this = Arc::new(Self {
            dispatcher,
            alerts,
            providers,
            sources,
            settings,
            ledger_name,
            has_changed,
            may_be_unsaved,
        });
        metrics.register(|registry| {
            registry.register_collector(Box::new(ProviderMetrics(this.clone())))
        });
        for alert in this.alerts.filter(|_| true) {
            this.subscribe(alert).await;
        }
        this
    }

    pub async fn run(
        self: Arc<Self>,
        (mut alerts, mut providers): (Triggers, Triggers),
        deployers: Option<Deployers>,
    ) {
        let (deployers, began, mut is_idle) =
            (deployers.map(Arc::new), Instant::now(), self.settings.is_idle.clone());
        let (mut tasks, mut inquiries, mut inquired) =
            (JoinSet::new(), JoinSet::new(), HashSet::new());
        let [mut ticks, mut retries] = [TICK, AFTER_REFUSAL].map(tokio::time::interval);
        tasks.spawn(self.clone().save_ledgers());
        loop {
            tokio::select! {
                () = self.has_changed.notified() => {}
                Some(key) = alerts.recv() => {
                    tasks.spawn(self.clone().let_go(self.alerts.clone(), key.clone()));
                    match self.alerts.get(&key) {
                        Some(alert) => self.subscribe(alert).await,
                        None => {
                            self.alerts.read_error(&key).inspect(|error| tracing::warn!(alert = %key, "the Alert cannot be read: {error}"));
                            self.dispatcher.lock().unsubscribe(&key);
                        }
                    }
                }
                Some(key) = providers.recv() => {
                    self.dispatcher.lock().set_audiences(|it| self.audience(it));
                    self.dispatcher.lock().retry_refused(|it| *it == key);
                    tasks.spawn(self.clone().let_go(self.providers.clone(), key.clone()));
                    tasks.spawn(self.clone().answer_test(key));
                }
                Ok(()) = is_idle.changed() => self.dispatcher.lock().set_audiences(|it| self.audience(it)),
                _ = ticks.tick() => self.change(|it| it.tick(Instant::now(), began.elapsed() > TIME_TO_SEE_ALL)),
                _ = retries.tick() => self.dispatcher.lock().retry_refused(|_| true),
                Some(ended) = tasks.join_next() => if ended.is_err() { return },
                Some(ended) = inquiries.join_next() => match ended {
                    Ok(key) => _ = inquired.remove(&key),
                    Err(_) => return,
                },
            }
            let mut dispatcher = self.dispatcher.lock();
            for (key, outbox) in &mut dispatcher.outboxes {
                if !outbox.waiting.is_empty() && !std::mem::replace(&mut outbox.has_courier, true) {
                    tasks.spawn(self.clone().deliver_all(key.clone()));
                }
            }
            if let Some(deployers) = &deployers {
                for key in dispatcher.awaiting.extract_if(|key| inquired.insert(key.clone())) {
                    inquiries.spawn(self.clone().inquire(deployers.clone(), key));
                }
            }
        }
    }

    pub(crate) fn change<T>(&self, change: impl FnOnce(&mut Dispatcher) -> T) -> T {
        let result = change(&mut self.dispatcher.lock());
        self.has_changed.notify_one();
        self.may_be_unsaved.notify_one();
        result
    }

    pub(crate) fn is_idle(&self) -> bool {
        *self.settings.is_idle.borrow()
    }

    fn audience(&self, rule: &Rule) -> Audience {
        match self.providers.get(&rule.provider) {
            _ if self.is_idle() || rule.alert.spec.suspend => Audience::Nobody,
            Some(provider) if provider.spec.suspend => Audience::Nobody,
            Some(provider) => Audience::Of(provider.spec.kind),
            None => Audience::Unknown,
        }
    }

    async fn subscribe(&self, alert: Arc<Alert>) {
        if self.dispatcher.lock().rule(&Key::of(&*alert)).is_some_and(|it| it.is_of(&alert)) {
            return;
        }
        let saved = alert
            .annotations()
            .get(&self.ledger_name)
            .map(|it| Ledger::read(it))
            .unwrap_or_default();
        let (rule, faults) = Rule::new(alert.clone(), &self.settings.options);
        let audience = self.audience(&rule);
        self.dispatcher.lock().subscribe(rule, audience, saved);
        if !faults.is_empty() && !self.is_idle() && self.alerts.is_ours(&alert) {
            self.alerts
                .announce(&alert, Event::new(Severity::Warning, "InvalidConfig", faults.join("\n")))
                .await;
        }
    }

    async fn save_ledgers(self: Arc<Self>) {
        let mut backoff = Backoff::between_passes();
        loop {
            let (unsaved, mut has_failed) = (self.dispatcher.lock().unsaved(), false);
            for (key, ledger) in unsaved {
                let (Some(alert), text) = (self.alerts.get(&key), ledger.to_string()) else {
                    continue;
                };
                match self
                    .alerts
                    .annotate(&alert, &self.ledger_name, Some(&*text).filter(|it| !it.is_empty()))
                    .await
                {
                    Ok(()) => self.dispatcher.lock().saved(&key, ledger),
                    Err(error) => {
                        tracing::warn!(%error, alert = %key, "cannot record what the Alert has announced");
                        has_failed = true;
                    }
                }
            }
            if has_failed {
                tokio::time::sleep(backoff.next_delay().min(TICK)).await;
            } else {
                backoff.reset();
                tokio::time::sleep(BETWEEN_SAVES).await;
                self.may_be_unsaved.notified().await;
            }
        }
    }

    /// Judges a Kustomization's releases for as long as its commit's status waits for them.
    async fn inquire(self: Arc<Self>, deployers: Arc<Deployers>, key: Key) -> Key {
        let awaited = || self.dispatcher.lock().awaited(&key);
        while let Some(revision) = awaited() {
            let (mut inquiry, mut backoff) =
                (Inquiry::new(&deployers, &self.dispatcher, revision), Backoff::between_requests());
            while awaited().as_ref() == Some(&inquiry.revision) {
                if let Some(verdict) = inquiry.verdict(&key).await {
                    self.change(|it| it.judged(&key, &inquiry.revision, verdict));
                }
                tokio::time::sleep(backoff.next_delay().min(BETWEEN_INQUIRIES)).await;
            }
        }
        key
    }

    /// Removes the finalizer that Flux has put on an object that is now being deleted.
    async fn let_go<K: Stored>(self: Arc<Self>, store: Arc<Store<K>>, key: Key) {
        let mut backoff = Backoff::between_passes();
        while store
            .get(&key)
            .is_some_and(|it| it.meta().deletion_timestamp.is_some() && has_finalizer(&*it))
            && let Err(error) =
                self.sources.cluster.remove_finalizer(&Resource::of_kind::<K>(), &key).await
        {
            tracing::warn!(%error, object = %key, "cannot remove the finalizer");
            tokio::time::sleep(backoff.next_delay()).await;
        }
    }
}
