//! Finds changes that others have made to a release's objects, and undoes them.

use pawl_api::helm::DriftDetection;
use pawl_cluster::{ApplyOptions, IgnoredFields, Object, difference};
use pawl_prune::marks;
use serde_json::Value;

use super::{ActionContext, ActionError};
use crate::storage::Revision;

const OPT_OUT: &str = "helm.toolkit.fluxcd.io/driftDetection";
const MOST_PATHS: usize = 10;

/// How one object differs from the manifest. It names fields and never values, which may be secret.
pub(crate) struct Drift {
    /// The object to apply. Ignored fields keep their live values.
    wanted: Object,
    is_missing: bool,
    changed: Vec<String>,
    /// Fields that a person has added, with the tool that they used.
    extra: Vec<(String, String)>,
    resource_version: Value,
}

impl std::fmt::Display for Drift {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let changed = self.changed.iter().map(|path| format!("{path} changed"));
        let extra =
            self.extra.iter().map(|(path, manager)| format!("{path} was added by {manager}"));
        let mut parts: Vec<String> = self
            .is_missing
            .then(|| "removed".to_owned())
            .into_iter()
            .chain(changed)
            .chain(extra)
            .collect();
        if parts.len() > MOST_PATHS {
            let more = parts.drain(MOST_PATHS..).count();
            parts.push(format!("and {more} more"));
        }
        write!(f, "{}: {}", self.wanted.id, parts.join(", "))
    }
}

impl Drift {
    pub(crate) fn is_correctable(&self, removes_extra: bool) -> bool {
        self.is_missing || !self.changed.is_empty() || removes_extra
    }
}

impl ActionContext<'_> {
    pub(crate) async fn find_drift(
        &self,
        deployed: &Revision,
        settings: &DriftDetection,
    ) -> Result<Vec<Drift>, ActionError> {
        let rules = IgnoredFields::new(&settings.ignore)
            .map_err(|error| ActionError::Failed(format!("spec.driftDetection.ignore: {error}")))?;
        let mut found = Vec::new();
        for mut object in self.objects_in(&deployed.manifest).await? {
            marks::mark_for_release(&mut object, self.target());
            let ignored = rules.of(object.body());
            if !ignored.contains(&"") && !opts_out(object.body()) {
                let id = object.id.clone();
                let drift = self.drift_of(object, &ignored, deployed).await;
                found.extend(
                    drift
                        .map_err(|error| ActionError::at(format!("cannot compare {id}"), error))?,
                );
            }
        }
        Ok(found)
    }

    async fn drift_of(
        &self,
        mut wanted: Object,
        ignored: &[&str],
        deployed: &Revision,
    ) -> Result<Option<Drift>, pawl_cluster::Error> {
        let Some(live) = self.cluster.find(&wanted.id).await? else {
            // A Job with a TTL is deleted on purpose, and recreating it would run it again.
            let expired =
                wanted.id.is_job() && !wanted.body()["spec"]["ttlSecondsAfterFinished"].is_null();
            let (changed, extra, resource_version) = Default::default();
            return Ok((!expired).then_some(Drift {
                wanted,
                is_missing: true,
                changed,
                extra,
                resource_version,
            }));
        };
        if opts_out(&live) {
            return Ok(None);
        }
        ignored.iter().for_each(|path| wanted.copy_from(&live, path));
        let corrected =
            self.cluster.apply(&wanted, ApplyOptions { dry_run: true, lenient: true }).await?.live;
        let counts = |path: &str| {
            !ignored.iter().any(|it| {
                path.strip_prefix(it).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
            })
        };
        let mut changed = difference::changed_paths(&live, &corrected);
        changed.retain(|path| counts(path));
        let mut extra =
            difference::added_by_hand(&corrected, &live, deployed.info.first_deployed.get());
        extra.retain(|(path, _)| counts(path));
        let resource_version = live["metadata"]["resourceVersion"].clone();
        Ok((changed.len() + extra.len() > 0).then_some(Drift {
            wanted,
            is_missing: false,
            changed,
            extra,
            resource_version,
        }))
    }

    pub(crate) async fn correct(
        &self,
        drift: &Drift,
        removes_extra: bool,
    ) -> Result<(), ActionError> {
        let id = &drift.wanted.id;
        let refused = |error| ActionError::at(format!("cannot correct {id}"), error);
        if removes_extra && !drift.extra.is_empty() {
            let paths = drift.extra.iter().map(|(path, _)| path.as_str()).collect();
            self.cluster
                .remove_fields(id, &drift.resource_version, paths)
                .await
                .map_err(refused)?;
        }
        self.cluster
            .apply(&drift.wanted, ApplyOptions { dry_run: false, lenient: true })
            .await
            .map(drop)
            .map_err(refused)
    }
}

fn opts_out(object: &Value) -> bool {
    ["labels", "annotations"].iter().any(|map| object["metadata"][map][OPT_OUT] == "disabled")
}
