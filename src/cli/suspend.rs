//! `pawl suspend` and `pawl resume`.

use anyhow::{Result, ensure};

use super::connect::Connection;
use super::handle::{Handle, Named, is_suspended};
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
    let patched = handle.patch(handle.suspension(true)).await?;
    // The API server drops a field that the installed CRD lacks.
    ensure!(
        is_suspended(&patched),
        "{handle} is NOT suspended, as its CRD is out of date; run `pawl crds | kubectl apply --server-side -f -`"
    );
    output::success(format_args!("{handle} is suspended"));
    Ok(())
}

pub(super) async fn resume(args: ResumeArgs, connection: &Connection) -> Result<()> {
    let handle = Handle::new(connection.client().await?, &args.object)?;
    reconcile::request(&handle, &[], handle.suspension(false), args.patience).await
}
