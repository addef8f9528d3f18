//! The local Git checkout, and which GitRepositories it stands in for.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use pawl_fetch::repository_identity;
use serde_json::Value;

pub(super) struct Checkout {
    pub(super) root: PathBuf,
    /// The folder that is being built, from the root.
    pub(super) folder: PathBuf,
    remotes: Vec<String>,
    /// The branch that is checked out, and the default branch, for which a pull request is taken to be.
    branches: Vec<String>,
}

impl Checkout {
    /// Outside a Git checkout, the working folder takes its place.
    pub(super) fn around(folder: &Path) -> Result<Self> {
        let real =
            folder.canonicalize().with_context(|| format!("cannot read {}", folder.display()))?;
        let root = match real.ancestors().find(|ancestor| ancestor.join(".git").exists()) {
            Some(root) => root.to_owned(),
            None => std::env::current_dir()?,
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
            remotes: urls.filter_map(repository_identity).collect(),
            branches,
            root,
        })
    }

    /// `spec` is that of a GitRepository. `home` is that of the one from which the folder syncs itself, if it does.
    pub(super) fn stands_for(&self, spec: &Value, home: Option<&Value>) -> bool {
        let identity = |spec: &Value| repository_identity(spec["url"].as_str()?);
        let is_ours = |spec| {
            self.remotes.is_empty() || identity(spec).is_none_or(|it| self.remotes.contains(&it))
        };
        match home.filter(|home| is_ours(home)) {
            Some(home) => identity(spec) == identity(home) && line(spec) == line(home),
            None => {
                is_ours(spec)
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
