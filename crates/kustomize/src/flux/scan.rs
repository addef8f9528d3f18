//! The kustomization that Flux makes up for a folder that has none.

use std::collections::HashSet;
use std::io;
use std::rc::Rc;

use crate::error::{Error, Locate, Location, Problem};
use crate::files::{Entry, join};
use crate::kustomization::Kustomization;
use crate::read::At;
use crate::scope::{FILE_BYTES, FILE_NAMES, Scope, kustomization_in, unreadable};

/// A link with one of these endings stands for a file that is no manifest, so it may be broken.
/// Any other may stand for a folder of manifests.
const OTHER_FILES: [&str; 16] = [
    ".adoc", ".html", ".jpg", ".json", ".lock", ".md", ".nix", ".pdf", ".png", ".py", ".rst",
    ".sh", ".svg", ".toml", ".txt", "/LICENSE",
];

/// Lists every `.yaml` and `.yml` file below the folder, in any case and in order of name. A folder
/// with a kustomization is listed whole, and one that links also lead to is listed once.
pub(super) fn kustomization(scope: &Scope<'_>) -> Result<Kustomization, Error> {
    let mut file = Kustomization::default();
    let paths = manifests(scope).at(&Location::of(&scope.folder))?;
    // With `./`, no name of a file is taken for an address.
    file.resources.extend(paths.iter().map(|it| At { value: format!("./{it}"), ..At::default() }));
    Ok(file)
}

fn manifests(scope: &Scope<'_>) -> Result<Vec<String>, Problem> {
    let (files, mut found, mut seen) = (scope.files(), Vec::new(), HashSet::new());
    // With the real paths of the folders on the way to each.
    let mut pending = vec![(".".to_owned(), Rc::<[String]>::from([]))];
    while let Some((relative, way)) = pending.pop() {
        let path = join(&scope.folder, &relative);
        let name = normalised_name(&path);
        let is_manifest = name.ends_with(".yaml") || name.ends_with(".yml");
        match files.entry(&path) {
            Ok(Entry::Folder(real)) if way.iter().any(|inner| is_within(inner, &real)) => {
                let error = io::Error::other("it is a symbolic link that leads in a loop");
                return Err(unreadable(&path, error));
            }
            Ok(Entry::Folder(real)) if !seen.insert(real.clone()) => {}
            Ok(Entry::Folder(_)) if kustomization_in(files, &path)?.is_some() => {
                found.push(relative)
            }
            Ok(Entry::Folder(real)) => {
                scope.budget().spend(FILE_BYTES)?;
                let mut names = files.list(&path).map_err(|error| unreadable(&path, error))?;
                names.sort_unstable();
                let way: Rc<[_]> = way.iter().cloned().chain([real]).collect();
                pending.extend(names.iter().rev().map(|name| (join(&relative, name), way.clone())));
            }
            Ok(Entry::File) if is_misspelt_kustomization(scope, &name, &path) => {
                return Err(Problem::MisspeltKustomization(path));
            }
            Ok(Entry::File) if is_manifest => found.push(relative),
            Ok(Entry::File) => {}
            Err(_) if OTHER_FILES.iter().any(|end| format!("/{path}").ends_with(end)) => {}
            // Skipping what cannot be read would prune its objects.
            Err(error) => return Err(unreadable(&path, error)),
        }
    }
    Ok(found)
}

fn is_within(path: &str, folder: &str) -> bool {
    match folder {
        "." => !path.starts_with('/'),
        _ => path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/')),
    }
}

/// Without what some file systems ignore, so that a file which is renamed there is still read.
fn normalised_name(path: &str) -> String {
    let name = path.rsplit('/').next().unwrap_or(path);
    name.trim_end_matches(|c: char| c == '.' || c.is_whitespace()).to_lowercase()
}

/// A manifest, such as that of a Flux Kustomization, may have such a name too.
fn is_misspelt_kustomization(scope: &Scope<'_>, name: &str, path: &str) -> bool {
    let is_object = |bytes: Vec<u8>| {
        let first = pawl_yaml::documents(&bytes).map_while(Result::ok).find(|it| !it.is_null());
        first.is_some_and(|it| {
            it["apiVersion"].as_str().is_some_and(|it| !it.starts_with("kustomize.config.k8s.io/"))
        })
    };
    FILE_NAMES.iter().any(|it| it.eq_ignore_ascii_case(name))
        && !scope.files().read(path).is_ok_and(is_object)
}
