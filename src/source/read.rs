//! Reading artifacts: from memory, from our own folder, or from whoever serves them.

use std::path::PathBuf;
use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, SHA384, SHA512};
use pawl_api::source::Artifact;
use pawl_chart::Chart;

use super::Sources;
use super::files::{self, Files};
use super::helm::LARGEST_CHART_MEBIBYTES;
use crate::runtime::blocking;

const TIMEOUT: pawl_api::Duration = pawl_api::Duration::from_secs(60);

impl Sources {
    /// The files in an artifact, whose digest is checked. An error may pass.
    pub(crate) async fn files(&self, artifact: &Artifact) -> Result<Arc<Files>, String> {
        let unpack = async {
            let file = self.artifacts.locate(artifact).await;
            let bytes = self.bytes(artifact, file, files::MOST_MEBIBYTES).await?;
            let files = blocking(move || Files::unpack(&bytes[..])).await;
            files.map_err(|error| format!("cannot unpack the artifact: {error}"))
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
        let bytes = self.bytes(artifact, file, LARGEST_CHART_MEBIBYTES);
        self.fetcher.load_chart(&artifact.digest, bytes).await
    }

    async fn bytes(
        &self,
        artifact: &Artifact,
        file: Option<PathBuf>,
        most_mebibytes: u64,
    ) -> Result<Vec<u8>, String> {
        if let Some(file) = file
            && let Ok(bytes) = tokio::fs::read(file).await
            && let Ok(bytes) = verified(bytes, artifact).await
        {
            return Ok(bytes);
        }
        self.artifacts.report_loss(&artifact.path);
        let bytes = self.fetcher.public_file(&artifact.url, most_mebibytes, TIMEOUT).await?;
        verified(bytes, artifact).await
    }
}

/// Another source controller may be set to another algorithm than ours.
async fn verified(bytes: Vec<u8>, artifact: &Artifact) -> Result<Vec<u8>, String> {
    let expected = artifact.digest.clone();
    blocking(move || {
        let name = expected.split(':').next().unwrap_or_default();
        let algorithm = match name {
            "sha256" => &SHA256,
            "sha384" => &SHA384,
            "sha512" => &SHA512,
            _ => return Err(format!("pawl cannot check the artifact's {name} digest")),
        };
        match format!("{name}:{}", hex::encode(aws_lc_rs::digest::digest(algorithm, &bytes))) {
            found if found == expected => Ok(bytes),
            found => {
                Err(format!("the artifact has the digest {found}, but its source says {expected}"))
            }
        }
    })
    .await
}
