//! Files that are being made.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, TempPath};

use crate::runtime::{blocking, digest};

/// The folder for them.
#[derive(Clone)]
pub(super) struct Scratch(pub(super) PathBuf);

/// A complete file that is not an artifact yet. Dropping it deletes it.
pub(super) struct Draft {
    pub(super) path: TempPath,
    pub(super) digest: String,
    pub(super) size: u64,
}

impl Scratch {
    pub(super) fn file(&self) -> io::Result<NamedTempFile> {
        std::fs::create_dir_all(&self.0)?;
        NamedTempFile::new_in(&self.0)
    }

    /// Makes a draft of what `fill` writes.
    pub(super) async fn draft(
        &self,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send + 'static,
    ) -> io::Result<Draft> {
        let (file, path) = self.file()?.into_parts();
        blocking(move || {
            let mut writer = io::BufWriter::new(file);
            fill(&mut writer)?;
            let size = writer.into_inner()?.metadata()?.len();
            Ok(Draft { digest: digest_of_file(&path)?, path, size })
        })
        .await
    }
}

pub(super) fn digest_of_file(path: &Path) -> io::Result<String> {
    let mut hasher = digest::Hasher::new();
    for_each_chunk(std::fs::File::open(path)?, |chunk| hasher.update(chunk))?;
    Ok(hasher.finish())
}

pub(super) fn for_each_chunk(mut reader: impl Read, mut take: impl FnMut(&[u8])) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        match reader.read(&mut buffer)? {
            0 => return Ok(()),
            count => take(&buffer[..count]),
        }
    }
}
