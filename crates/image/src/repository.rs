//! ImageRepository: scans an image's tags at an interval.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use pawl_api::Key;
use pawl_api::image::{ImageRepository, ImageRepositorySpec};
use pawl_api::meta::whole_seconds;
use pawl_artifact::Sources;
use pawl_base::{ReconcileError, blocking, digest, retry};
use pawl_controller::{Cleanup, Context, Reconciler, Requeue, Store};
use pawl_fetch::{StagedFile, canonical_image_name};
use pawl_gotemplate::GoRegex;
use tokio::sync::watch;

use crate::scans::Scans;

/// After a restart, the scans are spread over the interval, or over this time if that is shorter.
const LONGEST_SPREAD: Duration = Duration::from_secs(300);
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);
const TAGS_IN_STATUS: usize = 10;

pub struct RepositoryController {
    pub(crate) store: Arc<Store<ImageRepository>>,
    pub(crate) sources: Arc<Sources>,
    pub(crate) scans: Arc<Scans>,
    /// True while Flux's image-reflector-controller does the work.
    pub(crate) is_idle: watch::Receiver<bool>,
}

struct Scan {
    file: StagedFile,
    count: usize,
    latest: Vec<String>,
}

/// `spec.exclusionList`.
pub(crate) struct Exclusions(Vec<GoRegex>);

impl Exclusions {
    pub(crate) fn of(spec: &ImageRepositorySpec) -> Result<Self, ReconcileError> {
        let compile = |it: &String| crate::regex("InvalidExclusionList", "spec.exclusionList", it);
        spec.exclusions().iter().map(compile).collect::<Result<_, _>>().map(Self)
    }

    pub(crate) fn admit(&self, tag: &str) -> bool {
        !self.0.iter().any(|it| it.is_match(tag))
    }
}

impl RepositoryController {
    pub fn new(
        store: Arc<Store<ImageRepository>>,
        sources: Arc<Sources>,
        is_idle: watch::Receiver<bool>,
    ) -> Self {
        Self { store, sources, scans: Arc::default(), is_idle }
    }

    /// The tags go to disk before the pass waits for a worker again, since many passes may be waiting.
    async fn scan(&self, repository: &ImageRepository) -> Result<Scan, ReconcileError> {
        let (exclusions, fetcher) = (Exclusions::of(&repository.spec)?, &self.sources.fetcher);
        let list = async { fetcher.image(repository).await?.tags().await };
        let mut tags = self.scans.politely(repository, list).await?;
        let tags = blocking(move || {
            tags.retain(|tag| exclusions.admit(tag));
            tags.sort_unstable();
            tags.dedup();
            tags
        });
        let tags = tags.await;
        let (count, latest) =
            (tags.len(), tags.iter().rev().take(TAGS_IN_STATUS).cloned().collect());
        let file = fetcher
            .scratch
            .stage(move |sink| tags.iter().try_for_each(|tag| writeln!(sink, "{tag}")));
        Ok(Scan { file: file.await.map_err(ReconcileError::storage)?, count, latest })
    }
}

impl Reconciler for RepositoryController {
    type Kind = ImageRepository;

    fn store(&self) -> &Arc<Store<ImageRepository>> {
        &self.store
    }

    async fn reconcile(
        &self,
        Context { object, report, slot, .. }: Context<'_, ImageRepository>,
    ) -> Result<Requeue, ReconcileError> {
        if *self.is_idle.borrow() {
            self.scans.forget(&Key::of(&**object));
            return Ok(Requeue::OnChange);
        }
        let spec = &object.spec;
        let interval = spec.interval.get().max(SHORTEST_INTERVAL);
        if crate::is_settled(report) {
            let due =
                self.scans.due(object, later(interval.min(LONGEST_SPREAD).mul_f64(rand::random())));
            if due > Timestamp::now() {
                return Ok(Requeue::At(due));
            }
        }
        let name = canonical_image_name(&spec.image)?;
        let Scan { file, count, latest } = slot.idle_if_slow(self.scan(object)).await?;
        let checksum = pawl_base::truncate(digest::hex_of(&file.digest), 12).to_owned();
        crate::succeed(
            report,
            &format!("successful scan: found {count} tags with checksum {checksum}"),
        );
        let result = report.status.last_scan_result.get_or_insert_default();
        (result.revision, result.tag_count, result.latest_tags) =
            (Some(checksum), count as isize, latest);
        result.scan_time = Some(whole_seconds(Timestamp::now()));
        report.status.canonical_image_name = Some(name);
        report.status.observed_exclusion_list = spec.exclusions();
        let due = later(retry::jittered(interval));
        self.scans.keep(object, file, due);
        Ok(Requeue::At(due))
    }

    async fn finalize(&self, _: Context<'_, ImageRepository>) -> Result<Cleanup, ReconcileError> {
        Ok(Cleanup::Done)
    }

    fn retry(repository: &ImageRepository, error: &ReconcileError) -> Requeue {
        Requeue::after(error, repository.spec.interval)
    }

    fn forget(&self, key: &Key) {
        self.scans.forget(key);
    }
}

fn later(delay: Duration) -> Timestamp {
    Timestamp::now().checked_add(delay).unwrap_or(Timestamp::MAX)
}
