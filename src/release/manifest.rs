//! A release's objects as Helm stores them.

use pawl_yaml::{Reader, Scalars, footprint};

use crate::cluster::Object;
use crate::runtime::memory::Meter;

pub(super) fn parse(text: &str) -> Result<Vec<Object>, String> {
    parse_within(text, &Meter::unlimited())
}

/// Each document is charged before it is copied: aliases can make it a thousand times its text.
pub(super) fn parse_within(text: &str, meter: &Meter) -> Result<Vec<Object>, String> {
    let parse = || -> Result<_, Box<dyn std::error::Error>> {
        meter.make_room(footprint::of_reading(text.as_bytes()))?;
        let (mut reader, mut objects) = (Reader::new(text.as_bytes())?, Vec::new());
        while let Some(document) = reader.next_document()? {
            meter.charge(footprint::of_node(document))?;
            objects.extend(Object::all_in(document.to_json(Scalars::Typed))?);
        }
        Ok(objects)
    };
    parse().map_err(|error| error.to_string())
}

pub(super) fn yaml(object: &Object) -> String {
    pawl_yaml::to_string_with(object.body(), pawl_yaml::Style::default().fold(false))
}
