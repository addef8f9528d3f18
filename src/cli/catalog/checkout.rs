//! The local Git checkout, and which GitRepositories it stands in for.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use pawl_api::Key;
use pawl_artifact::SourceKind;
use pawl_cluster::text;
use pawl_fetch::{is_same_repository, repository_identity};
use serde_json::Value;

const UNKNOWN_COMMIT: &str = "0000000000000000000000000000000000000000";

#[derive(Clone)]
pub(in crate::cli) struct Checkout {
    pub(in crate::cli) root: PathBuf,
    /// The folder that is being built, from the root.
    pub(in crate::cli) folder: PathBuf,
    pub(in crate::cli) is_git: bool,
    /// The commit whose files it has, if that is known.
    pub(in crate::cli) commit: Option<String>,
    /// The one source that it stands in for, if the user has said so.
    pub(in crate::cli) source: Option<(SourceKind, Key)>,
    remotes: Vec<String>,
    /// The branch that is checked out, and the default branch, for which a pull request is taken to be.
    branches: Vec<String>,
}

impl Checkout {
    /// Outside a Git checkout, the working folder takes its place.
    pub(in crate::cli) fn around(folder: &Path) -> Result<Self> {
        let real =
            folder.canonicalize().with_context(|| format!("cannot read {}", folder.display()))?;
        let root = match real.ancestors().find(|ancestor| ancestor.join(".git").exists()) {
            Some(root) => root.to_owned(),
            None => std::env::current_dir()?.canonicalize()?,
        };
        let git = GitFolder::of(&root);
        let config = git.shared("config").unwrap_or_default();
        let urls = config.lines().filter_map(|line| line.trim().strip_prefix("url = "));
        let target =
            |text: Option<String>, prefix| Some(text?.trim().strip_prefix(prefix)?.to_owned());
        let default = target(git.shared("refs/remotes/origin/HEAD"), "ref: refs/remotes/origin/");
        let mut branches =
            default.map_or(["main", "master"].map(str::to_owned).into(), |it| vec![it]);
        branches.extend(target(git.own("HEAD"), "ref: refs/heads/"));
        Ok(Self {
            folder: real.strip_prefix(&root).unwrap_or(&real).to_owned(),
            remotes: urls
                .filter(|it| repository_identity(it).is_some())
                .map(str::to_owned)
                .collect(),
            is_git: root.join(".git").exists(),
            commit: None,
            source: None,
            branches,
            root,
        })
    }

    /// A pull request is also taken to be for the branch that it is compared with.
    pub(in crate::cli) fn add_branch(&mut self, name: &str) {
        let prefixes = ["refs/heads/", "refs/remotes/origin/", "origin/"];
        self.branches
            .push(prefixes.iter().find_map(|it| name.strip_prefix(it)).unwrap_or(name).to_owned());
    }

    /// The branch that a GitRepository follows, if it is one of this repository.
    pub(super) fn branch_of(&self, spec: &Value) -> Option<String> {
        let branch = line(spec).strip_prefix("refs/heads/")?.to_owned();
        (self.has_remote() && self.is_of_repository(spec)).then_some(branch)
    }

    pub(super) fn revision(&self) -> String {
        format!("sha1:{}", self.commit.as_deref().unwrap_or(UNKNOWN_COMMIT))
    }

    pub(in crate::cli) fn has_remote(&self) -> bool {
        !self.remotes.is_empty()
    }

    pub(super) fn is_of_repository(&self, spec: &Value) -> bool {
        let url = text(&spec["url"]);
        !self.has_remote()
            || repository_identity(url).is_none()
            || self.remotes.iter().any(|it| is_same_repository(it, url))
    }

    /// `spec` is that of a GitRepository. `home` is that of the one from which the folder syncs itself, if it does.
    pub(super) fn stands_for(&self, spec: &Value, home: Option<&Value>) -> bool {
        match home {
            Some(home) => {
                is_same_repository(text(&spec["url"]), text(&home["url"]))
                    && line(spec) == line(home)
            }
            None => {
                self.is_of_repository(spec)
                    && self.branches.iter().any(|it| line(spec) == format!("refs/heads/{it}"))
            }
        }
    }
}

/// What `spec.ref` follows, as a full name if it is a branch. The fields are in Flux's order of precedence.
fn line(spec: &Value) -> String {
    let field = |name: &str| spec["ref"][name].as_str().filter(|it| !it.is_empty());
    let fixed = ["commit", "name", "semver", "tag"].into_iter().find_map(field);
    fixed.map_or_else(
        || format!("refs/heads/{}", field("branch").unwrap_or("master")),
        str::to_owned,
    )
}

/// Where Git keeps its files. A linked work tree has some of its own, and shares the rest.
struct GitFolder(PathBuf);

impl GitFolder {
    fn of(root: &Path) -> Self {
        let link = std::fs::read_to_string(root.join(".git")).ok();
        Self(root.join(
            link.as_deref().and_then(|it| it.trim().strip_prefix("gitdir: ")).unwrap_or(".git"),
        ))
    }

    fn own(&self, name: &str) -> Option<String> {
        std::fs::read_to_string(self.0.join(name)).ok()
    }

    fn shared(&self, name: &str) -> Option<String> {
        self.own(&format!("{}/{name}", self.own("commondir").as_deref().map_or(".", str::trim)))
    }
}
