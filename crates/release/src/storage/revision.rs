//! One revision of a release, in the form in which Helm stores it. Fields stand in Helm's order.

use std::fmt;
use std::sync::{Arc, OnceLock, Weak};

use jiff::Timestamp;
use parking_lot::Mutex;
use pawl_chart::{HookDeletePolicy, HookEvent, Metadata, Values};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

use super::journal::{Attempt, Journal};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Revision {
    pub name: String,
    pub info: Info,
    pub chart: StoredChart,
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Values::is_empty")]
    pub config: Values,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub manifest: String,
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    pub hooks: Vec<Hook>,
    pub version: u32,
    #[serde(default)]
    pub namespace: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) apply_method: String,
    /// Helm ignores this key, and does not copy it into the revisions that it makes.
    #[serde(rename = "pawl", default)]
    pub(crate) journal: Journal,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Info {
    #[serde(skip_serializing_if = "GoTime::is_zero")]
    pub(crate) first_deployed: GoTime,
    #[serde(skip_serializing_if = "GoTime::is_zero")]
    pub last_deployed: GoTime,
    #[serde(skip_serializing_if = "GoTime::is_zero")]
    pub deleted: GoTime,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub description: String,
    pub status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) rollback_revision: Option<u32>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) notes: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Status {
    PendingInstall,
    PendingUpgrade,
    PendingRollback,
    Deployed,
    Superseded,
    Failed,
    Uninstalling,
    Uninstalled,
    #[default]
    #[serde(other)]
    Unknown,
}

impl Status {
    pub(crate) fn is_pending(self) -> bool {
        matches!(self, Self::PendingInstall | Self::PendingUpgrade | Self::PendingRollback)
    }

    pub(crate) fn is_success(self) -> bool {
        matches!(self, Self::Deployed | Self::Superseded)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Hook {
    pub name: String,
    pub kind: String,
    pub path: String,
    pub manifest: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub events: Vec<HookEvent>,
    pub(crate) last_run: HookRun,
    #[serde(skip_serializing_if = "is_zero")]
    pub weight: i64,
    /// Helm stores whatever the annotation says, known or not.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) delete_policies: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) output_log_policies: Vec<String>,
}

impl Hook {
    /// Unique among the hooks of one event.
    pub(crate) fn id(&self) -> String {
        format!("{}/{}", self.kind, self.name)
    }

    /// Whether the hook is a Job or Pod, which must run to completion. Other hooks only have to exist.
    pub(crate) fn runs(&self) -> bool {
        matches!(self.kind.as_str(), "Job" | "Pod")
    }

    pub(crate) fn is_deleted(&self, when: HookDeletePolicy) -> bool {
        let by_default =
            self.delete_policies.is_empty() && when == HookDeletePolicy::BeforeHookCreation;
        // Deleting a CRD would delete every object of its kind.
        self.kind != "CustomResourceDefinition"
            && (by_default || self.delete_policies.contains(&when.to_string()))
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct HookRun {
    #[serde(skip_serializing_if = "GoTime::is_zero")]
    pub started_at: GoTime,
    #[serde(skip_serializing_if = "GoTime::is_zero")]
    pub(crate) completed_at: GoTime,
    pub phase: HookPhase,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum HookPhase {
    #[default]
    #[serde(rename = "")]
    NotRun,
    Running,
    Succeeded,
    Failed,
    #[serde(other)]
    Unknown,
}

/// A time with the text that it was stored as, because a snapshot's digest covers that text.
#[derive(Clone, Default, Serialize)]
pub(crate) struct GoTime(String);

impl GoTime {
    pub(crate) fn now() -> Self {
        Self(Timestamp::now().to_string())
    }

    pub(crate) fn get(&self) -> Option<Timestamp> {
        self.0.parse().ok().filter(|_| !self.is_zero())
    }

    fn is_zero(&self) -> bool {
        self.0.is_empty() || self.0 == "0001-01-01T00:00:00Z"
    }
}

impl<'de> Deserialize<'de> for GoTime {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        or_default(deserializer).map(Self)
    }
}

/// The chart inside a revision. It is passed on as it came; only its metadata is read.
#[derive(Clone)]
pub(crate) struct StoredChart {
    pub(super) text: Arc<ChartText>,
    pub metadata: Arc<Metadata>,
}

pub(super) struct ChartText {
    pub(super) json: Box<RawValue>,
    /// Filled when a revision with this chart is first stored.
    pub(super) deflated: OnceLock<Vec<u8>>,
}

impl StoredChart {
    pub(crate) fn new(json: Box<RawValue>) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Head {
            metadata: Metadata,
        }
        let Head { metadata } = serde_json::from_str(json.get())?;
        Ok(Self { text: shared(json), metadata: Arc::new(metadata) })
    }

    /// Without the files and templates, which no Helm command needs once the chart is rendered.
    pub(super) fn slimmed(&self) -> serde_json::Result<Self> {
        let mut parts: std::collections::BTreeMap<&str, &RawValue> =
            serde_json::from_str(self.text.json.get())?;
        parts.retain(|part, _| matches!(*part, "metadata" | "lock" | "values"));
        Ok(Self {
            text: shared(serde_json::value::to_raw_value(&parts)?),
            metadata: self.metadata.clone(),
        })
    }

    pub(super) fn size(&self) -> usize {
        self.text.json.get().len()
    }
}

/// Shares one copy of a chart among all revisions in memory, since the chart is most of a revision's size.
fn shared(json: Box<RawValue>) -> Arc<ChartText> {
    static IN_USE: Mutex<Vec<Weak<ChartText>>> = Mutex::new(Vec::new());
    let mut in_use = IN_USE.lock();
    in_use.retain(|chart| chart.strong_count() > 0);
    let same = in_use.iter().filter_map(Weak::upgrade).find(|chart| chart.json.get() == json.get());
    same.unwrap_or_else(|| {
        let chart = Arc::new(ChartText { json, deflated: OnceLock::new() });
        in_use.push(Arc::downgrade(&chart));
        chart
    })
}

impl Serialize for StoredChart {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.text.json.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for StoredChart {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::new(Box::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

impl Revision {
    /// The revision's attempt, if the HelmRelease with the UID `owner` made it.
    pub(crate) fn attempt_by(&self, owner: &str) -> Option<&Attempt> {
        self.journal.attempt.as_ref().filter(|attempt| attempt.owner == owner)
    }

    pub(crate) fn was_abandoned_midway(&self) -> bool {
        let end = self.journal.attempt.as_ref().and_then(|attempt| attempt.end);
        end.is_some_and(|end| end.abandoned && end.applied)
    }

    pub(crate) fn set_status(&mut self, status: Status, description: impl Into<String>) {
        (self.info.status, self.info.description) = (status, description.into());
    }

    /// "release apps/web.v3 with chart web@1.2.0", as Flux's messages have it.
    pub(crate) fn title(&self) -> String {
        let Metadata { name, version, .. } = &*self.chart.metadata;
        format!(
            "release {}/{}.v{} with chart {name}@{version}",
            self.namespace, self.name, self.version
        )
    }
}

fn or_default<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

fn is_zero(number: &i64) -> bool {
    *number == 0
}
