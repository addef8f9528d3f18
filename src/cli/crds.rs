//! `pawl crds`.

pub(super) fn run() -> anyhow::Result<()> {
    let documents =
        pawl_api::crds().into_iter().map(|crd| format!("---\n{}", pawl_yaml::to_string(&crd)));
    Ok(super::output::data(&documents.collect::<String>())?)
}
