//! Sets up the image controller. Each half is idle while its counterpart in Flux runs.

use std::sync::Arc;

use pawl_artifact::Sources;
use pawl_cluster::FieldManager::{ImageAutomation, ImageReflector};
use pawl_controller::Options;
use pawl_image::{AutomationController, PolicyController, RepositoryController, RunningFlux};

use super::process::{Crd, Process};
use super::rivals;

pub(super) async fn start(
    process: &mut Process,
    options: &Options,
    sources: &Arc<Sources>,
) -> anyhow::Result<()> {
    let (repositories, repository_triggers) =
        process.follow(ImageReflector, Crd::Dispensable).await?;
    let (policies, policy_triggers) = process.follow(ImageReflector, Crd::Dispensable).await?;
    let (automations, automation_triggers) =
        process.follow(ImageAutomation, Crd::Dispensable).await?;

    let warning = "ImageRepositories and ImagePolicies are left to Flux's image-reflector-controller while it runs";
    let reflector = rivals::follow(process, ImageReflector.name(), warning).await;
    process.tasks.spawn(repositories.clone().trigger_all_on(reflector.clone()));
    process.tasks.spawn(policies.clone().trigger_all_on(reflector.clone()));
    let scanner = RepositoryController::new(repositories, sources.clone(), reflector.clone());
    process.reconcile(
        PolicyController::new(policies.clone(), &scanner, options.clone()),
        policy_triggers,
    );
    process.reconcile(scanner, repository_triggers);

    let warning =
        "ImageUpdateAutomations are left to Flux's image-automation-controller while it runs";
    let automation = rivals::follow(process, ImageAutomation.name(), warning).await;
    process.tasks.spawn(automations.clone().trigger_all_on(automation.clone()));
    let controller = AutomationController::new(
        automations,
        policies,
        sources.clone(),
        options.clone(),
        RunningFlux { reflector, automation },
    );
    process.reconcile(controller, automation_triggers);
    Ok(())
}
