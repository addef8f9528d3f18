//! A release's objects as Helm stores them.

use pawl_base::memory::{Meter, Refused};
use pawl_cluster::{MissingField, Object};
use pawl_yaml::{Reader, Scalars, footprint};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Yaml(#[from] pawl_yaml::Error),
    #[error(transparent)]
    NotAnObject(#[from] MissingField),
    #[error(transparent)]
    Memory(#[from] Refused),
}

pub(crate) fn parse(text: &str) -> Result<Vec<Object>, Error> {
    parse_within(text, &Meter::unlimited())
}

/// Charges each document to `meter` before copying it, since YAML aliases can expand it a thousandfold.
pub(crate) fn parse_within(text: &str, meter: &Meter) -> Result<Vec<Object>, Error> {
    meter.make_room(footprint::of_reading(text.as_bytes()))?;
    let (mut reader, mut objects) = (Reader::new(text.as_bytes())?, Vec::new());
    while let Some(document) = reader.next_document()? {
        meter.charge(footprint::of_node(document))?;
        objects.extend(Object::all_in(document.to_json(Scalars::Typed))?);
    }
    Ok(objects)
}

pub(crate) fn yaml(object: &Object) -> String {
    pawl_yaml::to_string_with(object.body(), pawl_yaml::Style::default().fold(false))
}
