//! `pawl suspend` and `pawl resume`.

use anyhow::Result;
use serde_json::json;

use super::connect::Connection;
use super::handle::{Handle, Named};
use super::{output, reconcile};

#[derive(clap::Args)]
pub(super) struct ResumeArgs {
    #[command(flatten)]
    object: Named,
    #[command(flatten)]
    patience: reconcile::Patience,
}

pub(super) async fn suspend(named: Named, connection: &Connection) -> Result<()> {
    let handle = Handle::new(connection.client().await?, &named)?;
    handle.patch(json!({ "spec": { "suspend": true } })).await?;
    output::success(format_args!("{handle} is suspended"));
    Ok(())
}

pub(super) async fn resume(args: ResumeArgs, connection: &Connection) -> Result<()> {
    let handle = Handle::new(connection.client().await?, &args.object)?;
    reconcile::request(&handle, &[], json!({ "suspend": null }), args.patience).await
}
