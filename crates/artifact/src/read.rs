//! Reading artifacts: from memory, from our own folder, or from whoever serves them.

use std::path::PathBuf;
use std::sync::Arc;

use aws_lc_rs::digest::{Context, SHA256, SHA384, SHA512};
use pawl_api::source::Artifact;
use pawl_base::blocking;
use pawl_base::memory::Reserved;
use pawl_chart::Chart;
use pawl_fetch::files::{self, File, Files};
use pawl_fetch::helm::LARGEST_CHART_MEBIBYTES;
use pawl_fetch::{ReadError, for_each_chunk};

use super::Sources;

const TIMEOUT: pawl_api::Duration = pawl_api::Duration::from_secs(60);

impl Sources {
    /// The files in an artifact, whose digest is checked.
    pub async fn files(&self, artifact: &Artifact) -> Result<Arc<Reserved<Files>>, ReadError> {
        let unpack = async {
            let file = self.artifacts.locate(artifact).await;
            let archive = self.open(artifact, file, files::MOST_MEBIBYTES).await?;
            let files = self.fetcher.with_spool(artifact.namespace(), move |spool| {
                Files::unpack(archive.reader(), spool)
            });
            Ok::<_, ReadError>(files.await?.transpose()?)
        };
        self.unpacked.get_or_load(&artifact.digest, unpack).await
    }

    /// The chart in an artifact, whose digest is checked.
    pub async fn chart(&self, artifact: &Artifact) -> Result<Arc<Chart>, ReadError> {
        if let Some(chart) = self.fetcher.charts.get(&artifact.digest) {
            return Ok(chart);
        }
        // Locate the file before starting the cache load. `locate` may wait for the source to fetch the chart again,
        // and that fetch shares the load, so the two would deadlock.
        let file = self.artifacts.locate(artifact).await;
        let archive = self.open(artifact, file, LARGEST_CHART_MEBIBYTES);
        self.fetcher.load_chart(artifact.namespace(), &artifact.digest, archive).await
    }

    async fn open(
        &self,
        artifact: &Artifact,
        stored: Option<PathBuf>,
        most_mebibytes: u64,
    ) -> Result<File, ReadError> {
        if let Some(path) = stored
            && let Ok(file) = verified(path, artifact).await
        {
            return Ok(file);
        }
        self.artifacts.report_loss(&artifact.path);
        let staged = self.fetcher.download(&artifact.url, most_mebibytes, TIMEOUT).await?;
        verified(staged.path.to_path_buf(), artifact).await
    }
}

/// Opens the file and checks its digest. Accepts SHA-384 and SHA-512 too, which another source controller may use.
async fn verified(path: PathBuf, artifact: &Artifact) -> Result<File, ReadError> {
    let expected = artifact.digest.clone();
    blocking(move || {
        let name = expected.split(':').next().unwrap_or_default();
        let mut hasher = Context::new(match name {
            "sha256" => &SHA256,
            "sha384" => &SHA384,
            "sha512" => &SHA512,
            _ => return Err(ReadError::UnknownDigest(name.to_owned())),
        });
        let file = File::open(&path)?;
        for_each_chunk(file.reader(), |chunk| hasher.update(chunk))?;
        match format!("{name}:{}", hex::encode(hasher.finish())) {
            found if found == expected => Ok(file),
            found => Err(ReadError::WrongDigest { found, expected }),
        }
    })
    .await
}
