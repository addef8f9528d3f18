//! Where an automation's commits go, from its spec and its GitRepository's. Pure.

use std::collections::BTreeMap;

use kube::ResourceExt;
use pawl_api::image::{CommitSettings, ImageUpdateAutomation, PULL_REQUEST};
use pawl_api::source::GitRepository;
use pawl_base::ReconcileError;
use pawl_fetch::versions::non_empty;
use pawl_fetch::{Forge, files};

pub(super) struct Target {
    /// With the reference to check out as its `spec.ref`.
    pub(super) repository: GitRepository,
    pub(super) branch: String,
    pub(super) delivery: Delivery,
    /// The second reference, and whether it may be overwritten.
    pub(super) refspec: Option<(String, bool)>,
    pub(super) options: BTreeMap<String, String>,
    pub(super) commit: CommitSettings,
    /// `spec.update.path`.
    pub(super) root: String,
}

#[derive(Debug, PartialEq)]
pub(super) enum Delivery {
    /// To the branch that is checked out.
    Direct,
    Branch,
    /// With the branch to merge into.
    PullRequest(Forge, String),
}

fn invalid(message: impl std::fmt::Display) -> ReconcileError {
    ReconcileError::stalled("InvalidSourceConfiguration", message)
}

impl Target {
    pub(super) fn of(
        automation: &ImageUpdateAutomation,
        source: &GitRepository,
    ) -> Result<Self, ReconcileError> {
        let git = automation.spec.git.clone().ok_or_else(|| invalid("spec.git is missing"))?;
        let (mut repository, push) = (source.clone(), git.push.unwrap_or_default());
        repository.spec.reference =
            git.checkout.map(|it| it.reference).or(repository.spec.reference);
        let checked_out = branch_of(&repository);
        let branch = non_empty(&push.branch).or(checked_out).ok_or_else(|| {
            invalid("spec.git.push.branch is needed, since what is checked out is not a branch")
        })?;
        check_name("the branch", branch)?;
        let delivery = match (automation.annotations().get(PULL_REQUEST), checked_out) {
            (None, _) if checked_out == Some(branch) => Delivery::Direct,
            (None, _) => Delivery::Branch,
            (Some(name), Some(base)) if base != branch => {
                Delivery::PullRequest(forge(name)?, base.to_owned())
            }
            (Some(_), _) => {
                return Err(invalid(format!(
                    "{PULL_REQUEST} needs a branch to check out, and another as spec.git.push.branch"
                )));
            }
        };
        let refspec = non_empty(&push.refspec).map(|it| destination(it, branch)).transpose()?;
        let path =
            automation.spec.update.as_ref().and_then(|it| it.path.as_deref()).unwrap_or_default();
        let root = files::clean(path.trim_start_matches('/'))
            .ok_or_else(|| invalid("spec.update.path leads out of the repository"))?;
        let branch = branch.to_owned();
        Ok(Self {
            repository,
            branch,
            delivery,
            refspec,
            options: push.options,
            commit: git.commit,
            root,
        })
    }
}

/// The branch that `spec.ref` follows, if it follows one.
pub(super) fn branch_of(repository: &GitRepository) -> Option<&str> {
    let Some(it) = &repository.spec.reference else { return Some("master") };
    match (non_empty(&it.commit), non_empty(&it.name), non_empty(&it.semver).or(non_empty(&it.tag)))
    {
        (None, Some(name), _) => name.strip_prefix("refs/heads/"),
        (None, None, None) => non_empty(&it.branch).or(Some("master")),
        _ => None,
    }
}

fn forge(name: &str) -> Result<Forge, ReconcileError> {
    match &*name.trim().to_ascii_lowercase() {
        "github" => Ok(Forge::GitHub),
        "gitlab" => Ok(Forge::GitLab),
        "gitea" => Ok(Forge::Gitea),
        _ => Err(invalid(format!("{PULL_REQUEST} must be github, gitlab or gitea, not {name:?}"))),
    }
}

/// Its source must be the branch that gets the commit. An empty one would delete the destination.
fn destination(refspec: &str, branch: &str) -> Result<(String, bool), ReconcileError> {
    let full = |name: &str| {
        if name.starts_with("refs/") { name.to_owned() } else { format!("refs/heads/{name}") }
    };
    match refspec.trim_start_matches('+').split_once(':') {
        Some((source, destination))
            if source == "HEAD" || full(source) == format!("refs/heads/{branch}") =>
        {
            check_name("the refspec's destination", destination)?;
            Ok((full(destination), refspec.starts_with('+')))
        }
        _ => Err(invalid(format!(
            "spec.git.push.refspec must be refs/heads/{branch}:DESTINATION or HEAD:DESTINATION"
        ))),
    }
}

/// The server has the last word. This keeps the name from breaking out of its place in the request.
fn check_name(what: &str, name: &str) -> Result<(), ReconcileError> {
    match name.is_empty()
        || name.len() > 1024
        || name.contains(|c: char| c.is_control() || " :*".contains(c))
    {
        true => Err(invalid(format!(
            "{what} is not the name of a reference: {:?}",
            pawl_base::truncate(name, 100)
        ))),
        false => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn target(annotations: &str, git: &str) -> Result<Target, ReconcileError> {
        let parse = |text: String| pawl_yaml::to_json(text.as_bytes()).unwrap();
        let automation = parse(format!(
            "{{metadata: {{annotations: {{{annotations}}}}},
              spec: {{interval: 1h, sourceRef: {{name: a}}, git: {{commit: {{author: {{email: a}}}}, {git}}}}}}}"
        ));
        let source =
            parse("{metadata: {}, spec: {url: a, interval: 1h, ref: {branch: main}}}".into());
        Target::of(
            &serde_json::from_value(automation).unwrap(),
            &serde_json::from_value(source).unwrap(),
        )
    }

    #[test]
    fn the_branch_follows_from_what_is_checked_out_unless_it_is_named() {
        let proposed = Delivery::PullRequest(Forge::GitHub, "main".into());
        for (annotations, git, expected) in [
            ("", "", ("main", Delivery::Direct)),
            ("", "checkout: {ref: {name: refs/heads/dev}}", ("dev", Delivery::Direct)),
            ("", "checkout: {ref: {tag: v1}}, push: {branch: main}", ("main", Delivery::Branch)),
            ("pawl.dev/pull-request: GitHub", "push: {branch: auto}", ("auto", proposed)),
        ] {
            let target = target(annotations, git).unwrap();
            assert_eq!((&*target.branch, target.delivery), expected);
        }
    }

    #[test]
    fn a_push_that_could_do_harm_is_refused() {
        for (annotations, git, words) in [
            ("", "checkout: {ref: {branch: main, tag: v1}}", "push.branch is needed"),
            ("", "push: {refspec: ':refs/heads/main'}", "must be refs/heads/main:"),
            ("", "push: {refspec: 'refs/heads/*:refs/heads/*'}", "must be refs/heads/main:"),
            ("", "push: {branch: \"a\\0b\"}", "not the name of a reference"),
            ("pawl.dev/pull-request: gitea", "", "another as spec.git.push.branch"),
            ("pawl.dev/pull-request: 'true'", "push: {branch: auto}", "must be github"),
        ] {
            assert!(target(annotations, git).err().unwrap().message.contains(words), "{git}");
        }
    }
}
