//! Exposes an artifact's files to a kustomize build.

use std::io::{self, ErrorKind};

use pawl_base::memory::Meter;
use pawl_kustomize::{Entry, Quota};
use pawl_yaml::footprint;

use super::{File, Files, clean};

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

impl File {
    pub(crate) fn read_for_build(&self, meter: &Meter) -> io::Result<Vec<u8>> {
        let text = self.read(meter)?;
        let reading = footprint::of_reading(&text);
        meter.make_room(reading)?;
        // Decryption expands YAML aliases before the build charges for them, so make room if there may be an anchor.
        if text.contains(&b'&') {
            meter.make_room(reading + footprint::of_documents(&text))?;
        }
        Ok(text)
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
        file.ok_or(ErrorKind::NotFound)?.read_for_build(self.1)
    }

    fn list(&self, path: &str) -> io::Result<Vec<String>> {
        Ok(self.0.names_in(&self.resolve(path)?))
    }

    fn quota(&self) -> Option<Quota> {
        Some(self.1.for_kustomize())
    }
}
