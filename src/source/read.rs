//! Reading artifacts: from memory, from our own folder, or from whoever serves them.

use std::path::PathBuf;
use std::sync::Arc;

use aws_lc_rs::digest::{Context, SHA256, SHA384, SHA512};
use pawl_api::source::Artifact;
use pawl_chart::Chart;

use super::Sources;
use super::artifacts::namespace_of;
use super::files::{self, File, Files};
use super::helm::LARGEST_CHART_MEBIBYTES;
use super::scratch::{Draft, for_each_chunk};
use crate::runtime::blocking;
use crate::runtime::memory::Reserved;

const TIMEOUT: pawl_api::Duration = pawl_api::Duration::from_secs(60);

impl Sources {
    /// The files in an artifact, whose digest is checked. An error may pass.
    pub(crate) async fn files(&self, artifact: &Artifact) -> Result<Arc<Reserved<Files>>, String> {
        let unpack = async {
            let file = self.artifacts.locate(artifact).await;
            let archive = self.open(artifact, file, files::MOST_MEBIBYTES).await?;
            let files = self.fetcher.with_spool(namespace_of(artifact), move |spool| {
                Files::unpack(archive.reader(), spool)
            });
            let failed =
                |cause: &dyn std::error::Error| format!("cannot unpack the artifact: {cause}");
            files.await.map_err(|it| failed(&it))?.transpose().map_err(|it| failed(&it))
        };
        self.unpacked.get_or_load(&artifact.digest, unpack).await
    }

    /// The chart in an artifact, whose digest is checked. An error may pass.
    pub(crate) async fn chart(&self, artifact: &Artifact) -> Result<Arc<Chart>, String> {
        if let Some(chart) = self.fetcher.charts.get(&artifact.digest) {
            return Ok(chart);
        }
        // Before the load begins: a source that refills the file shares that load, and would wait for us.
        let file = self.artifacts.locate(artifact).await;
        let archive = self.open(artifact, file, LARGEST_CHART_MEBIBYTES);
        self.fetcher.load_chart(namespace_of(artifact), &artifact.digest, archive).await
    }

    async fn open(
        &self,
        artifact: &Artifact,
        stored: Option<PathBuf>,
        most_mebibytes: u64,
    ) -> Result<File, String> {
        if let Some(path) = stored
            && let Ok(file) = verified(path, artifact).await
        {
            return Ok(file);
        }
        self.artifacts.report_loss(&artifact.path);
        let draft: Draft = self.fetcher.public_file(&artifact.url, most_mebibytes, TIMEOUT).await?;
        verified(draft.path.to_path_buf(), artifact).await
    }
}

/// Another source controller may be set to another algorithm than ours.
async fn verified(path: PathBuf, artifact: &Artifact) -> Result<File, String> {
    let expected = artifact.digest.clone();
    blocking(move || {
        let name = expected.split(':').next().unwrap_or_default();
        let mut hasher = Context::new(match name {
            "sha256" => &SHA256,
            "sha384" => &SHA384,
            "sha512" => &SHA512,
            _ => return Err(format!("pawl cannot check the artifact's {name} digest")),
        });
        let file = File::open(&path).and_then(|file| {
            for_each_chunk(file.reader(), |chunk| hasher.update(chunk)).map(|()| file)
        });
        let file = file.map_err(|error| format!("cannot read the artifact: {error}"))?;
        match format!("{name}:{}", hex::encode(hasher.finish())) {
            found if found == expected => Ok(file),
            found => {
                Err(format!("the artifact has the digest {found}, but its source says {expected}"))
            }
        }
    })
    .await
}
