//! The files of a checkout on disk, standing in for a commit.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::ignore::Rules;

/// The files and links, each with its path from `root`. Folders that a `.gitignore` names are left out, since they
/// can be huge. A single file that it names may well have been committed.
pub(super) fn list(root: &Path) -> io::Result<Vec<(String, PathBuf)>> {
    let (mut found, mut folders, mut rules) = (Vec::new(), vec![String::new()], Rules::default());
    while let Some(folder) = folders.pop() {
        let place = root.join(&folder);
        rules.add_lines(&folder, &fs::read_to_string(place.join(".gitignore")).unwrap_or_default());
        for entry in fs::read_dir(place)? {
            let entry = entry?;
            let (name, kind) = (entry.file_name(), entry.file_type()?);
            let path = format!("{folder}{}", name.to_string_lossy());
            if name == ".git" {
                continue;
            } else if kind.is_file() || kind.is_symlink() {
                found.push((path, entry.path()));
            } else if kind.is_dir() && !rules.ignores_folder(&path) {
                folders.push(path + "/");
            }
        }
    }
    Ok(found)
}
