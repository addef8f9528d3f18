//! Exposes an artifact's files to a kustomize build.

use std::io::{self, ErrorKind};

use pawl_base::memory::Meter;
use pawl_kustomize::{Entry, Quota};
use pawl_yaml::footprint;

use super::{Files, clean};

/// The build's memory is charged to the meter.
pub struct BuildFiles<'a>(pub &'a Files, pub &'a Meter);

impl BuildFiles<'_> {
    /// A bad link is never reported as `NotFound`, because a build may silently skip a missing file.
    fn resolve(&self, path: &str) -> io::Result<String> {
        let outside = || io::Error::new(ErrorKind::PermissionDenied, "it is outside the source");
        let path = clean(path).filter(|_| !path.starts_with('/')).ok_or_else(outside)?;
        self.0.resolve(&path).map_err(io::Error::other)
    }
}

impl pawl_kustomize::Files for BuildFiles<'_> {
    fn entry(&self, path: &str) -> io::Result<Entry> {
        match self.resolve(path)? {
            root if root.is_empty() => Ok(Entry::Folder(".".to_owned())),
            real if self.0.is_folder(&real) => Ok(Entry::Folder(real)),
            real if self.0.entries.contains_key(&real) => Ok(Entry::File),
            _ => Err(ErrorKind::NotFound.into()),
        }
    }

    fn read(&self, path: &str) -> io::Result<Vec<u8>> {
        let file = self.0.entries.get(&self.resolve(path)?).and_then(super::Entry::file);
        let text = file.ok_or(ErrorKind::NotFound)?.read(self.1)?;
        let reading = footprint::of_reading(&text);
        self.1.make_room(reading)?;
        // Decryption expands YAML aliases before the build charges for them, so make room if there may be an anchor.
        if text.contains(&b'&') {
            self.1.make_room(reading + footprint::of_documents(&text))?;
        }
        Ok(text)
    }

    fn list(&self, path: &str) -> io::Result<Vec<String>> {
        Ok(self.0.names_in(&self.resolve(path)?))
    }

    fn quota(&self) -> Option<Quota> {
        Some(self.1.for_kustomize())
    }
}
