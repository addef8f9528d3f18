//! Renders the charts of the HelmReleases in a catalog.

use anyhow::Result;
use pawl_api::helm::HelmRelease;
use pawl_base::blocking;
use pawl_chart::Capabilities;
use pawl_release::offline;

use super::{count_failure, print_warnings};
use crate::cli::catalog::{Catalog, encrypted};
use crate::cli::host::HttpHost;
use crate::cli::output;

/// Returns how many failed.
pub(super) async fn render_all(catalog: &Catalog, capabilities: &Capabilities) -> usize {
    let mut failures = 0;
    for object in catalog.all::<HelmRelease>().filter(|it| !catalog.is_skipped(it)) {
        let job = catalog.job(object, capabilities).await;
        print_warnings(catalog);
        let may_blame_placeholders = match &job {
            Ok(_) => encrypted::is_encrypted(object.body()),
            Err(_) => encrypted::hides_more_than_values(object.body()),
        };
        match async { render(job?).await }.await {
            Ok(()) if may_blame_placeholders => output::progress(format_args!(
                "! {} is rendered with placeholders for its encrypted values",
                object.id
            )),
            Ok(()) => output::progress(format_args!("✔ {}", object.id)),
            Err(error) if may_blame_placeholders => output::progress(format_args!(
                "! {} is encrypted, and cannot be checked with placeholders: {error:#}",
                object.id
            )),
            failed => failures += count_failure(object, &failed),
        }
    }
    failures
}

async fn render(job: offline::Job) -> Result<()> {
    Ok(output::data(&blocking(move || job.run(Box::new(HttpHost))).await?)?)
}
