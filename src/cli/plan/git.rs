//! Asks the user's `git` about the checkout. It changes neither the work tree nor the index.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::cli::catalog::text;

const SUBMODULE_MODE: &str = "160000 ";

fn git(command: &mut Command) -> Result<String> {
    let output = command.env("GIT_OPTIONAL_LOCKS", "0").output().context("cannot run git")?;
    ensure!(
        output.status.success(),
        "git says: {}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(String::from_utf8_lossy(&output.stdout).trim_end_matches('\n').to_owned())
}

fn at(root: &Path) -> Command {
    let mut command = Command::new("git");
    command.current_dir(root);
    command
}

pub(super) fn resolve(root: &Path, name: &str) -> Result<String> {
    git(at(root).args(["rev-parse", "--verify", "--end-of-options", &format!("{name}^{{commit}}")]))
        .with_context(|| {
            format!("the checkout has no commit {name:?}; a shallow clone must fetch it first")
        })
}

/// The commit that is checked out, unless the work tree differs from it.
pub(super) fn clean_head(root: &Path) -> Option<String> {
    git(at(root).args(["status", "--porcelain"]))
        .ok()
        .filter(String::is_empty)
        .and_then(|_| resolve(root, "HEAD").ok())
}

/// Writes a commit's files into `folder`, with those of the submodules that the checkout has.
pub(super) fn export(root: &Path, commit: &str, folder: &Path) -> Result<()> {
    // `git archive` would obey export-ignore, which a clone does not.
    let scratch = tempfile::tempdir()?;
    let run = |args: &[&str]| {
        git(at(root).env("GIT_INDEX_FILE", scratch.path().join("index")).args(args))
    };
    run(&["read-tree", "--no-sparse-checkout", commit])?;
    run(&["checkout-index", "--all", &format!("--prefix={}/", text(folder)?)])?;
    for entry in run(&["ls-files", "--stage", "-z"])?
        .split('\0')
        .filter_map(|it| it.strip_prefix(SUBMODULE_MODE))
    {
        let Some(((commit, _), (_, path))) = entry.split_once(' ').zip(entry.split_once('\t'))
        else {
            continue;
        };
        if root.join(path).join(".git").exists() {
            export(&root.join(path), commit, &folder.join(path))
                .with_context(|| format!("in the submodule {path}"))?;
        }
    }
    Ok(())
}

/// Copies the files that Git tracks into `folder`, as they are in the work tree. A pull request can name any file, and
/// the others may be a CI runner's credentials.
pub(super) fn copy_tracked(root: &Path, folder: &Path) -> Result<()> {
    for path in git(at(root).args(["ls-files", "-z", "--deduplicate"]))?.split_terminator('\0') {
        let (from, to) = (root.join(path), folder.join(path));
        // It has been deleted.
        let Ok(kind) = from.symlink_metadata() else { continue };
        std::fs::create_dir_all(to.parent().unwrap_or(folder))?;
        if kind.is_symlink() {
            std::os::unix::fs::symlink(from.read_link()?, to)?;
        } else if kind.is_file() {
            std::fs::copy(&from, to).with_context(|| format!("cannot read {path}"))?;
        } else if from.join(".git").exists() {
            copy_tracked(&from, &to)?;
        }
    }
    Ok(())
}

/// The files that Git neither tracks nor ignores.
pub(super) fn untracked(root: &Path) -> Result<Vec<String>> {
    let listed =
        git(at(root).args(["ls-files", "-z", "--others", "--exclude-standard", "--directory"]))?;
    Ok(listed.split_terminator('\0').map(str::to_owned).collect())
}
