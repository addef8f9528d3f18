//! ImagePolicy: chooses one image from the last scan.

mod choice;
pub(crate) mod ranking;

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use kube::ResourceExt;
use parking_lot::Mutex;
use pawl_api::image::{
    ImagePolicy, ImagePolicyStatus, ImageRef, ImageRepository, MIN_AGE, VERIFY_SECRET,
};
use pawl_api::{Duration, Key, Reconciled};
use pawl_artifact::Sources;
use pawl_base::{ReconcileError, blocking};
use pawl_cluster::{ObjectId, Resource};
use pawl_controller::{
    Cleanup, ConditionType, Context, DEPENDENCY_NOT_READY, Options, Reconciler, Requeue, Store,
    Subscriptions,
};
use pawl_fetch::StagedFile;
use tokio::sync::watch;

use crate::RepositoryController;
use crate::repository::Exclusions;
use crate::scans::Scans;
use choice::{Births, Choice, Chooser, Registry};
use ranking::Ranking;

const LONGEST_BACKOFF: Duration = Duration::from_secs(600);

pub struct PolicyController {
    store: Arc<Store<ImagePolicy>>,
    repositories: Arc<Store<ImageRepository>>,
    scans: Arc<Scans>,
    sources: Arc<Sources>,
    options: Options,
    is_idle: watch::Receiver<bool>,
    births: Mutex<HashMap<Key, Births>>,
}

impl PolicyController {
    pub fn new(
        store: Arc<Store<ImagePolicy>>,
        scanner: &RepositoryController,
        options: Options,
    ) -> Self {
        Self {
            store,
            repositories: scanner.store.clone(),
            scans: scanner.scans.clone(),
            sources: scanner.sources.clone(),
            options,
            is_idle: scanner.is_idle.clone(),
            births: Mutex::default(),
        }
    }

    async fn repository(
        &self,
        policy: &ImagePolicy,
        subscriptions: &mut Subscriptions,
    ) -> Result<Arc<ImageRepository>, ReconcileError> {
        let (own, reference) = (Key::of(policy), &policy.spec.image_repository_ref);
        let key = own.refer(reference.namespace.as_deref(), &reference.name);
        self.options.check_reference(&own, &key)?;
        let repository = subscriptions.track(&self.repositories, &key).ok_or_else(|| {
            ReconcileError::blocked(
                DEPENDENCY_NOT_READY,
                format!("the ImageRepository {key} does not exist"),
            )
        })?;
        if key.namespace == own.namespace {
            return Ok(repository);
        }
        let namespace = self
            .sources
            .cluster
            .find(&ObjectId::new("v1", "Namespace", Key::new("", &own.namespace)))
            .await?;
        let labels = &namespace.unwrap_or_default()["metadata"]["labels"];
        let mut selectors =
            repository.spec.access_from.iter().flat_map(|it| &it.namespace_selectors);
        if selectors.any(|it| it.match_labels.iter().all(|(name, value)| labels[name] == **value)) {
            return Ok(repository);
        }
        let message =
            format!("spec.accessFrom of the ImageRepository {key} does not admit this namespace");
        Err(ReconcileError::transient("AccessDenied", message))
    }

    /// Asks for a scan, and says why there is none yet.
    fn ask_for_scan(&self, repository: &ImageRepository) -> ReconcileError {
        let key = Key::of(repository);
        let failure = ConditionType::Ready
            .find(repository.conditions())
            .filter(|_| !ConditionType::Ready.is_true(repository.conditions()));
        let why = match failure {
            _ if repository.is_suspended() => "is suspended",
            _ if !self.repositories.is_ours(repository) => "is in another shard",
            Some(ready) => &format!("is not ready: {}", ready.message),
            None => {
                if self.scans.expire(repository) {
                    self.repositories.trigger(&key);
                }
                return ReconcileError::waiting(format!(
                    "waiting for a scan of the ImageRepository {key}"
                ));
            }
        };
        ReconcileError::blocked(DEPENDENCY_NOT_READY, format!("the ImageRepository {key} {why}"))
    }

    async fn choose(
        &self,
        mut chooser: Chooser<'_>,
        ranking: Ranking,
        scan: Option<Arc<StagedFile>>,
    ) -> Result<Choice, ReconcileError> {
        let (repository, present) =
            (chooser.registry.repository, chooser.present.map(|it| it.tag.clone()));
        let Some(file) = scan else { return chooser.choose(&present.unwrap_or_default()).await };
        let exclusions = Exclusions::of(&repository.spec)?;
        let rank = move || {
            let tags = std::fs::read_to_string(&file.path).ok()?;
            let counts =
                |tag: &str| exclusions.admit(tag) && ranking.rank([tag].into_iter()).is_ok();
            let unlisted = present.filter(|tag| counts(tag) && !tags.lines().any(|it| it == tag));
            let ranked =
                ranking.rank(tags.lines().chain(unlisted.as_deref())).map(|it| it.join("\n"));
            Some((ranked, unlisted))
        };
        let (ranked, unlisted) =
            blocking(rank).await.ok_or_else(|| self.ask_for_scan(repository))?;
        let mut ranked = ranked?;
        // A registry may cut its list short without an error, so a tag counts as gone only if it cannot be pulled.
        if let Some(tag) = unlisted
            && chooser.registry.open().await?.digest(&tag).await?.is_none()
        {
            ranked = Vec::from_iter(ranked.lines().filter(|it| *it != tag)).join("\n");
        }
        chooser.choose(&ranked).await
    }
}

impl Reconciler for PolicyController {
    type Kind = ImagePolicy;

    fn store(&self) -> &Arc<Store<ImagePolicy>> {
        &self.store
    }

    async fn reconcile(
        &self,
        Context { object, report, slot, subscriptions, .. }: Context<'_, ImagePolicy>,
    ) -> Result<Requeue, ReconcileError> {
        if *self.is_idle.borrow() {
            return Ok(Requeue::OnChange);
        }
        let (key, fetcher) = (Key::of(&**object), &self.sources.fetcher);
        let (ranking, min_age) = (Ranking::of(&object.spec)?, min_age(object)?);
        let repository = self.repository(object, subscriptions).await?;
        let keys = object.annotations().get(VERIFY_SECRET).map(|it| it.trim());
        let signers = match keys {
            Some(name) => {
                subscriptions.add(|waker| {
                    self.sources.cluster.subscribe(&Resource::SECRETS, key.refer(None, name), waker)
                });
                Some(fetcher.cosign_policy(&key, name).await?)
            }
            None => None,
        };
        let present =
            report.status.latest_ref.clone().filter(|it| it.name == repository.spec.image);
        let scan = self.scans.tags(&repository, subscriptions);
        // After a restart, only the present tag is checked until the repository's turn to be scanned has come.
        if scan.is_none() && !(present.is_some() && crate::is_settled(report)) {
            return Err(self.ask_for_scan(&repository));
        }
        let mut births =
            self.births.lock().remove(&key).filter(|_| min_age.is_some()).unwrap_or_default();
        let chooser = Chooser {
            registry: Registry { fetcher, repository: &repository, image: None },
            reflection: object.spec.digest_reflection_policy,
            min_age,
            signers,
            present: present.as_ref(),
            births: &mut births,
            now: Timestamp::now(),
        };
        let choice = self.scans.politely(&repository, self.choose(chooser, ranking, scan.clone()));
        let choice = slot.idle_if_slow(choice).await;
        self.births.lock().insert(key, births);
        let choice = choice?;
        let interval = object.spec.interval.map_or(Requeue::OnChange, Requeue::Interval);
        let is_first = |due: &Timestamp| {
            object
                .spec
                .interval
                .is_none_or(|it| due.duration_since(Timestamp::now()).unsigned_abs() < it.get())
        };
        let requeue = choice.matures.filter(is_first).map_or(interval, Requeue::At);
        if choice.image.is_some() || choice.revokes_present {
            set_latest(&mut report.status, choice.image.clone());
        }
        let why = choice.passed_over.map(|it| format!("; {it}")).unwrap_or_default();
        match choice.image {
            Some(_) if scan.is_none() && choice.image == present => {}
            Some(image) => crate::succeed(report, &(describe(&image, &report.status) + &why)),
            None => {
                let message = format!("no tag of {} fits the policy{why}", repository.spec.image);
                report.fail(&ReconcileError::blocked("Failure", message));
            }
        }
        Ok(requeue)
    }

    async fn finalize(&self, _: Context<'_, ImagePolicy>) -> Result<Cleanup, ReconcileError> {
        Ok(Cleanup::Done)
    }

    fn retry(policy: &ImagePolicy, error: &ReconcileError) -> Requeue {
        Requeue::after(error, policy.spec.interval.unwrap_or(LONGEST_BACKOFF))
    }

    fn forget(&self, key: &Key) {
        self.births.lock().remove(key);
    }
}

fn min_age(policy: &ImagePolicy) -> Result<Option<std::time::Duration>, ReconcileError> {
    let parse = |text: &String| {
        let message = || format!("{MIN_AGE} is not a duration such as 72h: {text:?}");
        text.trim()
            .parse()
            .map(Duration::get)
            .map_err(|_| ReconcileError::stalled(ranking::INVALID, message()))
    };
    policy.annotations().get(MIN_AGE).map(parse).transpose()
}

fn set_latest(status: &mut ImagePolicyStatus, image: Option<ImageRef>) {
    if status.latest_ref != image {
        let previous = std::mem::replace(&mut status.latest_ref, image);
        status.observed_previous_ref = previous.or(status.observed_previous_ref.take());
    }
}

/// In Flux's words, which alerts are filtered by.
fn describe(image: &ImageRef, status: &ImagePolicyStatus) -> String {
    let mut message = format!("Latest image tag for {} resolved to {}", image.name, image.tag);
    message.extend(image.digest.iter().map(|it| format!(" with digest {it}")));
    let previous = status.observed_previous_ref.iter().filter(|it| *it != image);
    message.extend(previous.map(|it| format!(" (previously {it})")));
    message
}
