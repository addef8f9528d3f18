//! The kustomization that Flux makes up for a folder that has none.

use crate::error::{Error, Locate, Location, Problem};
use crate::files::{Entry, join};
use crate::kustomization::Kustomization;
use crate::read::At;
use crate::scope::{FILE_BYTES, Scope, is_absent, kustomization_in, unreadable};

/// Lists every `.yaml` and `.yml` file below the folder, in order of name. A folder with a
/// kustomization is listed whole, and links to folders are not followed.
pub(super) fn kustomization(scope: &Scope<'_>) -> Result<Kustomization, Error> {
    let mut file = Kustomization::default();
    let paths = manifests(scope).at(&Location::of(&scope.folder))?;
    // With `./`, no name of a file is taken for an address.
    file.resources.extend(paths.iter().map(|it| At { value: format!("./{it}"), ..At::default() }));
    Ok(file)
}

fn manifests(scope: &Scope<'_>) -> Result<Vec<String>, Problem> {
    let (files, mut found) = (scope.files(), Vec::new());
    let mut pending = vec![".".to_owned()];
    while let Some(relative) = pending.pop() {
        let path = join(&scope.folder, &relative);
        let is_manifest = path.ends_with(".yaml") || path.ends_with(".yml");
        match files.entry(&path) {
            Ok(Entry::Folder(_)) if kustomization_in(files, &path)?.is_some() => {
                found.push(relative)
            }
            Ok(Entry::Folder(real)) if real == path => {
                scope.budget().spend(FILE_BYTES)?;
                let mut names = files.list(&path).map_err(|error| unreadable(&path, error))?;
                names.sort_unstable();
                pending.extend(names.iter().rev().map(|name| join(&relative, name)));
            }
            Ok(Entry::File) if is_manifest => found.push(relative),
            // Skipping what cannot be read would prune its objects.
            Err(error) if is_manifest || !is_absent(&error) => {
                return Err(unreadable(&path, error));
            }
            _ => {}
        }
    }
    Ok(found)
}
