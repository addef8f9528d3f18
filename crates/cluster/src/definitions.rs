//! Waits until the kinds of new CRDs can be used.

use pawl_base::retry::Backoff;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::{Cluster, Error, Goal, HealthRules, ObjectId, Progress, WaitError};

const TIME_TO_ESTABLISH: pawl_api::Duration = pawl_api::Duration::from_secs(60);

impl Cluster {
    pub async fn await_definitions(
        &self,
        crds: Vec<(ObjectId, Value)>,
        progress: &Progress,
    ) -> Result<(), WaitError> {
        let kinds: Vec<_> = crds.iter().flat_map(|(_, crd)| served_kinds(crd)).collect();
        self.wait_for(Goal::Healthy(&HealthRules::default()), crds, TIME_TO_ESTABLISH, progress)
            .await?;
        // Discovery lags a moment behind the CRD and cannot be watched, so poll it.
        let (mut backoff, began) = (Backoff::between_requests(), Instant::now());
        for (api_version, kind) in &kinds {
            while let Err(error) = self.resource(api_version, kind).await {
                if !matches!(error, Error::UnknownKind { .. })
                    || began.elapsed() > TIME_TO_ESTABLISH.get()
                {
                    return Err(error.into());
                }
                sleep(backoff.next_delay()).await;
            }
        }
        Ok(())
    }
}

fn served_kinds(crd: &Value) -> impl Iterator<Item = (String, String)> {
    let spec = &crd["spec"];
    let served = spec["versions"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|version| version["served"] == true);
    served.filter_map(|version| {
        Some((
            format!("{}/{}", spec["group"].as_str()?, version["name"].as_str()?),
            spec["names"]["kind"].as_str()?.to_owned(),
        ))
    })
}
