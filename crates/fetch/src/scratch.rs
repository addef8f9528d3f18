//! Temporary files for downloads and for artifacts that are being built.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use pawl_base::{blocking, digest};
use tempfile::{NamedTempFile, TempPath};

/// The folder for temporary files.
#[derive(Clone)]
pub struct Scratch(pub PathBuf);

/// A complete file that is not an artifact yet. Dropping it deletes it.
pub struct StagedFile {
    pub path: TempPath,
    pub digest: String,
    pub size: u64,
}

impl Scratch {
    pub fn file(&self) -> io::Result<NamedTempFile> {
        std::fs::create_dir_all(&self.0)?;
        NamedTempFile::new_in(&self.0)
    }

    /// Makes a file of what `fill` writes.
    pub async fn stage(
        &self,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send + 'static,
    ) -> io::Result<StagedFile> {
        let (file, path) = self.file()?.into_parts();
        blocking(move || {
            let mut writer = io::BufWriter::new(file);
            fill(&mut writer)?;
            let size = writer.into_inner()?.metadata()?.len();
            Ok(StagedFile { digest: digest_of_file(&path)?, path, size })
        })
        .await
    }
}

pub fn digest_of_file(path: &Path) -> io::Result<String> {
    let mut hasher = digest::Hasher::default();
    for_each_chunk(std::fs::File::open(path)?, |chunk| hasher.update(chunk))?;
    Ok(hasher.finish())
}

pub fn for_each_chunk(mut reader: impl Read, mut take: impl FnMut(&[u8])) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        match reader.read(&mut buffer)? {
            0 => return Ok(()),
            count => take(&buffer[..count]),
        }
    }
}
