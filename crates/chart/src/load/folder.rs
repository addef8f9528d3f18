//! Reads the files of a folder into memory.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::ignore::{self, Rules};
use super::{Allowance, File};
use crate::limits::MAX_PATH_BYTES;
use crate::{Error, Limit};

pub(super) fn read(
    folder: &Path,
    boundary: &Path,
    allowance: &mut Allowance,
) -> Result<Vec<File>, Error> {
    let boundary = boundary.canonicalize().map_err(reading(boundary))?;
    let mut walk = Walk { boundary, rules: Rules::parse("")?, allowance, files: Vec::new() };
    if !folder.canonicalize().map_err(reading(folder))?.starts_with(&walk.boundary) {
        return Err(Error::file(&folder.to_string_lossy(), LEADS_OUT));
    }
    let ignore_file = folder.join(ignore::FILE);
    if ignore_file.exists() {
        walk.check_link(&ignore_file, ignore::FILE)?;
        let file = walk.file(&ignore_file, ignore::FILE.to_owned())?;
        walk.rules = Rules::parse(&String::from_utf8_lossy(&file.data))?;
    }
    walk.folder(folder, "")?;
    Ok(walk.files)
}

const LEADS_OUT: &str = "a symbolic link leads out of the chart's source";

struct Walk<'a> {
    boundary: PathBuf,
    rules: Rules,
    allowance: &'a mut Allowance,
    files: Vec<File>,
}

impl Walk<'_> {
    fn folder(&mut self, folder: &Path, prefix: &str) -> Result<(), Error> {
        let entries = fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let mut entries = entries.map_err(reading(folder))?;
        entries.sort_by_cached_key(fs::DirEntry::file_name);
        for entry in entries {
            let path = entry.path();
            let name = format!("{prefix}{}", entry.file_name().to_string_lossy());
            let kind = entry.file_type().map_err(reading(&path))?;
            let is_folder = kind.is_dir() || (kind.is_symlink() && path.is_dir());
            if self.rules.ignores(&name, is_folder) {
                continue;
            }
            self.allowance.count_entry()?;
            if name.len() > MAX_PATH_BYTES {
                return Err(Limit::PathLength.into());
            }
            if kind.is_symlink() {
                self.check_link(&path, &name)?;
            }
            if is_folder {
                self.folder(&path, &format!("{name}/"))?;
            } else {
                let file = self.file(&path, name)?;
                self.files.push(file);
            }
        }
        Ok(())
    }

    fn check_link(&self, path: &Path, name: &str) -> Result<(), Error> {
        let target = path.canonicalize().map_err(reading(path))?;
        if target.starts_with(&self.boundary) { Ok(()) } else { Err(Error::file(name, LEADS_OUT)) }
    }

    fn file(&mut self, path: &Path, name: String) -> Result<File, Error> {
        let metadata = fs::metadata(path).map_err(reading(path))?;
        if !metadata.is_file() {
            return Err(Error::file(&name, "not a regular file"));
        }
        let mut data = Vec::with_capacity(self.allowance.count_file(&name, metadata.len())?);
        fs::File::open(path)
            .and_then(|file| file.take(metadata.len()).read_to_end(&mut data))
            .map_err(reading(path))?;
        Ok(File::new(name, data))
    }
}

fn reading(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::Read { path: path.to_owned(), cause }
}
