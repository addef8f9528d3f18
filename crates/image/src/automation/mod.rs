//! ImageUpdateAutomation: writes the images that policies have chosen to Git.

mod markers;
mod message;
mod target;
mod update;

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use kube::ResourceExt;
use kube::core::{Selector, SelectorExt};
use parking_lot::Mutex;
use pawl_api::Key;
use pawl_api::image::{ImagePolicy, ImageUpdateAutomation, MIN_AGE, PULL_REQUEST, VERIFY_SECRET};
use pawl_api::meta::whole_seconds;
use pawl_api::source::{GitRepository, GitVerificationMode};
use pawl_artifact::Sources;
use pawl_base::{ReconcileError, digest, truncate};
use pawl_controller::{
    Cleanup, Context, Options, Reconciler, Report, Requeue, Severity, Store, Subscriptions,
};
use pawl_fetch::{Policy, Signable, Tip};
use tokio::sync::watch;

use crate::policy::ranking::Ranking;
use markers::Policies;
use target::Target;
use update::{Findings, Outcome, Parents, Update};

/// In one pass. A push is followed by another attempt, and so is a lost race.
const MOST_ATTEMPTS: usize = 6;
const LONGEST_MESSAGE_IN_EVENT: usize = 2000;

pub struct AutomationController {
    store: Arc<Store<ImageUpdateAutomation>>,
    policies: Arc<Store<ImagePolicy>>,
    sources: Arc<Sources>,
    options: Options,
    flux: RunningFlux,
    /// A digest of the inputs that were last found up to date. While it holds, nothing is fetched.
    settled: Mutex<HashMap<Key, String>>,
}

/// Whether each of Flux's two image controllers runs.
pub struct RunningFlux {
    pub reflector: watch::Receiver<bool>,
    pub automation: watch::Receiver<bool>,
}

impl AutomationController {
    pub fn new(
        store: Arc<Store<ImageUpdateAutomation>>,
        policies: Arc<Store<ImagePolicy>>,
        sources: Arc<Sources>,
        options: Options,
        flux: RunningFlux,
    ) -> Self {
        Self { store, policies, sources, options, flux, settled: Mutex::default() }
    }

    fn source(
        &self,
        automation: &ImageUpdateAutomation,
        subscriptions: &mut Subscriptions,
    ) -> Result<Arc<GitRepository>, ReconcileError> {
        let (own, reference) = (Key::of(automation), &automation.spec.source_ref);
        let key = own.refer(reference.namespace.as_deref(), &reference.name);
        self.options.check_reference(&own, &key)?;
        let missing = || {
            ReconcileError::blocked(
                "SourceManagerFailed",
                format!("the GitRepository {key} does not exist"),
            )
        };
        subscriptions.track(&self.sources.stores.git, &key).ok_or_else(missing)
    }

    fn policies(&self, automation: &ImageUpdateAutomation) -> Result<Policies, ReconcileError> {
        let selector =
            Selector::try_from(automation.spec.policy_selector.clone().unwrap_or_default())
                .map_err(|error| {
                    ReconcileError::stalled(
                        "InvalidPolicySelector",
                        format!("spec.policySelector: {error}"),
                    )
                })?;
        let (namespace, (images, others, waiting)) =
            (Key::of(automation).namespace, Default::default());
        let mut policies = Policies { namespace, images, others, waiting };
        for policy in
            self.policies.filter(|it| it.metadata.namespace == automation.metadata.namespace)
        {
            let image = policy.status.as_ref().and_then(|it| it.latest_ref.clone());
            let has = |annotation| policy.annotations().contains_key(annotation);
            // Flux's controller knows neither annotation.
            let is_unchecked =
                *self.flux.reflector.borrow() && (has(MIN_AGE) || has(VERIFY_SECRET));
            if has(MIN_AGE)
                && let Ok(ranking) = Ranking::of(&policy.spec)
            {
                policies.waiting.insert(policy.name_any(), ranking);
            }
            match image.filter(|_| selector.matches(policy.labels()) && !is_unchecked) {
                Some(image) => _ = policies.images.insert(policy.name_any(), image),
                None => _ = policies.others.insert(policy.name_any()),
            }
        }
        Ok(policies)
    }

    /// A signed commit on top of an unsigned one would get that past the GitRepository's `verify`.
    async fn parents(
        &self,
        source: &GitRepository,
        target: &Target,
    ) -> Result<Parents, ReconcileError> {
        let checks_head =
            source.spec.verify.as_ref().is_some_and(|it| it.mode != GitVerificationMode::Tag);
        let Some(followed) = target::branch_of(source)
            .filter(|_| checks_head && target.commit.signing_key.is_some())
        else {
            return Ok(Parents::default());
        };
        let policy = async |applies| match applies {
            true => self.sources.fetcher.policy(&Key::of(source), &source.requirement()).await,
            false => Ok(Policy::default()),
        };
        let is_destination =
            target.refspec.as_ref().is_some_and(|it| it.0 == format!("refs/heads/{followed}"));
        let is_pushed_to = target.branch == followed || is_destination;
        let is_base = target::branch_of(&target.repository) == Some(followed);
        Ok(Parents {
            base: policy(is_pushed_to || is_base).await?,
            branch: policy(is_pushed_to).await?,
        })
    }

    async fn run(
        &self,
        source: &GitRepository,
        policies: Policies,
        report: &mut Report<ImageUpdateAutomation>,
    ) -> Result<(), ReconcileError> {
        let (owner, target) = (&Key::of(report.object()), &Target::of(report.object(), source)?);
        let (policies, parents) = (&Arc::new(policies), &self.parents(source, target).await?);
        let forge = report.object().annotations().get(PULL_REQUEST).cloned();
        let mut pushed = None;
        for _ in 0..MOST_ATTEMPTS {
            let server =
                &self.sources.fetcher.git_server(&target.repository, &target.branch).await?;
            let tips = (server.base.revision(), server.branch.as_ref().map(Tip::commit));
            let inputs = digest::of_json(&(
                tips,
                &source.spec,
                &policies.images,
                &policies.others,
                Vec::from_iter(policies.waiting.keys()),
                &forge,
            ));
            if crate::is_settled(report) && self.settled.lock().get(owner) == Some(&inputs) {
                return Ok(());
            }
            let update =
                Update { owner, target, policies, server, parents, has_pushed: pushed.is_some() };
            match update.attempt(report.status.last_push_commit.as_deref()).await? {
                Outcome::Overtaken => {}
                Outcome::Pushed { commit, message } => {
                    let (commit, message) = (
                        truncate(pushed.insert(commit), 7),
                        truncate(&message, LONGEST_MESSAGE_IN_EVENT),
                    );
                    let event = format!(
                        "pushed commit '{commit}' to branch '{}'\n{message}",
                        target.branch
                    );
                    report.notify(Severity::Normal, crate::SUCCEEDED, &event);
                }
                Outcome::UpToDate(Findings { own_commit, remarks }) => {
                    let (status, own_commit) = (&mut report.status, own_commit.or(pushed));
                    if own_commit.is_some() && own_commit != status.last_push_commit {
                        (status.last_push_commit, status.last_push_time) =
                            (own_commit, Some(whole_seconds(Timestamp::now())));
                    }
                    status.observed_source_revision = Some(server.base.revision().to_owned());
                    status.observed_policies.clone_from(&policies.images);
                    crate::succeed(
                        report,
                        &[vec!["repository up-to-date".to_owned()], remarks].concat().join("; "),
                    );
                    self.settled.lock().insert(owner.clone(), inputs);
                    return Ok(());
                }
            }
        }
        Err(ReconcileError::transient(
            "GitOperationFailed",
            format!("others keep pushing to the branch {}", target.branch),
        ))
    }
}

impl Reconciler for AutomationController {
    type Kind = ImageUpdateAutomation;

    fn store(&self) -> &Arc<Store<ImageUpdateAutomation>> {
        &self.store
    }

    async fn reconcile(
        &self,
        Context { object, report, slot, subscriptions, .. }: Context<'_, ImageUpdateAutomation>,
    ) -> Result<Requeue, ReconcileError> {
        if *self.flux.automation.borrow() {
            return Ok(Requeue::OnChange);
        }
        subscriptions
            .add(|waker| self.policies.subscribe_to_all(&Key::of(&**object).namespace, waker));
        // With only some of the policies, a pull request would lose changes.
        slot.idle_if_slow(self.policies.listed()).await;
        report.status.last_automation_run_time = Some(whole_seconds(Timestamp::now()));
        let (source, policies) = (self.source(object, subscriptions)?, self.policies(object)?);
        slot.idle_if_slow(self.run(&source, policies, report)).await?;
        Ok(Requeue::Interval(object.spec.interval))
    }

    async fn finalize(
        &self,
        _: Context<'_, ImageUpdateAutomation>,
    ) -> Result<Cleanup, ReconcileError> {
        Ok(Cleanup::Done)
    }

    fn retry(automation: &ImageUpdateAutomation, error: &ReconcileError) -> Requeue {
        Requeue::after(error, automation.spec.interval)
    }

    fn forget(&self, key: &Key) {
        self.settled.lock().remove(key);
    }
}
