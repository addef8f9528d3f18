//! The chart as Helm keeps it in a release record.

use base64::display::Base64Display;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::limits::Share;
use crate::tree::{Account, Tree};
use crate::values::convert::to_json;
use crate::{Chart, Dependency, Error, Metadata, Values};

#[derive(Serialize)]
struct StoredChart<'a> {
    metadata: &'a Metadata,
    lock: Option<Lock>,
    templates: Vec<StoredFile<'a>>,
    values: Value,
    schema: Option<Base64<'a>>,
    files: Vec<StoredFile<'a>>,
}

#[derive(Serialize)]
struct StoredFile<'a> {
    name: &'a str,
    data: Base64<'a>,
}

struct Base64<'a>(&'a [u8]);

impl Serialize for Base64<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&Base64Display::new(self.0, &BASE64_STANDARD))
    }
}

#[derive(Serialize, Deserialize)]
struct Lock {
    generated: String,
    digest: String,
    dependencies: Vec<Dependency>,
}

impl Lock {
    /// Helm refuses a whole record over a time that it cannot read, so a doubtful lock is left out.
    fn read(document: &Value) -> Option<Self> {
        let lock = Self::deserialize(document).ok()?;
        let generated = lock.generated.parse::<jiff::Timestamp>().ok()?.to_string();
        (!generated.starts_with('-')).then_some(Self { generated, ..lock })
    }
}

impl Chart {
    /// The `chart` field of a release record. As in Helm it has no subcharts, but its values include
    /// the defaults of those that `values` leave on. It has no file times, so it is reproducible.
    pub fn stored(
        &self,
        values: &Values,
        version_override: Option<&str>,
    ) -> Result<Box<RawValue>, Error> {
        let tree =
            Tree::resolve(self, values, version_override, &mut Account::new(&Share::default()))?;
        let file = |name, data| StoredFile { name, data: Base64(data) };
        let stored = StoredChart {
            metadata: &tree.metadata,
            lock: self.lock.as_ref().and_then(Lock::read),
            templates: self.templates.iter().map(|t| file(&t.name, &t.source)).collect(),
            values: to_json(&tree.defaults.clone().into()),
            schema: self.schema.as_ref().map(|schema| Base64(schema)),
            files: self.files.iter().map(|f| file(&f.name, &f.data)).collect(),
        };
        pawl_yaml::json::to_vec(&stored)
            .and_then(|json| serde_json::from_slice(&json))
            .map_err(|error| Error::file(&self.metadata.name, error))
    }
}
