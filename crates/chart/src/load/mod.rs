//! Files become a chart.

mod archive;
mod folder;
mod ignore;

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;

use pawl_gotemplate::{Str, Template};
use pawl_yaml::{Scalars, footprint};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::chart::{Syntax, TemplateFile};
use crate::limits::{
    MAX_FILE_BYTES, MAX_FILES, MAX_SUBCHART_DEPTH, MAX_SUBCHARTS, MAX_UNPACKED_BYTES,
    MAX_YAML_NODES, Share,
};
use crate::metadata::respell_keys;
use crate::values::Defaults;
use crate::values::file::read_first_document;
use crate::{Chart, Error, Limit, Metadata};
pub use ignore::Rules as IgnoreRules;

/// What one YAML node takes in memory, on average.
const NODE_BYTES: usize = 128;

pub(crate) struct File {
    pub(crate) name: String,
    pub(crate) data: Str,
}

impl File {
    fn new(name: String, mut data: Vec<u8>) -> Self {
        if data.starts_with("\u{FEFF}".as_bytes()) {
            data.drain(..3);
        }
        Self { name, data: data.into() }
    }
}

pub(crate) fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

pub(crate) fn archive(bytes: &[u8], share: Share) -> Result<Chart, Error> {
    let mut loader = Loader::within(share);
    let files = archive::read(bytes, &mut loader.allowance)?;
    loader.root(files)
}

pub(crate) fn folder(folder: &Path, boundary: &Path) -> Result<Chart, Error> {
    let mut loader = Loader::default();
    let files = folder::read(folder, boundary, &mut loader.allowance)?;
    loader.root(files)
}

pub(crate) fn files<'a>(
    files: impl Iterator<Item = (&'a str, &'a [u8])>,
    share: Share,
) -> Result<Chart, Error> {
    let (mut loader, mut read) = (Loader::within(share), Vec::new());
    for (name, data) in files {
        loader.allowance.count_entry()?;
        loader.allowance.count_file(name, data.len() as u64)?;
        read.push(File::new(name.to_owned(), data.to_vec()));
    }
    loader.root(read)
}

fn is_handlebars(metadata: &Metadata) -> Result<bool, Error> {
    match metadata.annotations.get("pawl.dev/engine").map(String::as_str) {
        None => Ok(false),
        Some("handlebars") => Ok(true),
        Some(other) => Err(Error::file(
            "Chart.yaml",
            format!("pawl.dev/engine is {other:?}, but only \"handlebars\" is known"),
        )),
    }
}

/// What is left of the limits that a chart shares with its subcharts.
struct Allowance {
    bytes: u64,
    entries: usize,
    nodes: usize,
    subcharts: usize,
    share: Share,
}

impl Default for Allowance {
    fn default() -> Self {
        Self {
            bytes: MAX_UNPACKED_BYTES,
            entries: MAX_FILES,
            nodes: MAX_YAML_NODES,
            subcharts: MAX_SUBCHARTS,
            share: Share::default(),
        }
    }
}

impl Allowance {
    fn count_entry(&mut self) -> Result<(), Limit> {
        self.entries = self.entries.checked_sub(1).ok_or(Limit::FileCount)?;
        Ok(())
    }

    fn count_file(&mut self, name: &str, size: u64) -> Result<usize, Limit> {
        if size > MAX_FILE_BYTES {
            return Err(Limit::FileSize(name.to_owned()));
        }
        self.bytes = self.bytes.checked_sub(size).ok_or(Limit::UnpackedSize)?;
        self.share.ask(|quota| quota.charge(name.len() + size as usize)).map(|()| size as usize)
    }

    fn count_yaml(&self, text: &[u8]) -> Result<(), Limit> {
        self.share.ask(|quota| {
            let reading = footprint::of_reading(text);
            quota.has_room(reading)
                && quota.charge(footprint::of_documents(text))
                && quota.has_room(reading)
        })
    }
}

#[derive(Default)]
struct Loader {
    allowance: Allowance,
    /// By name and size, which is cheaper than hashing every source.
    templates: HashMap<(String, usize), (Str, Arc<Syntax>)>,
}

impl Loader {
    fn within(share: Share) -> Self {
        Self { allowance: Allowance { share, ..Allowance::default() }, ..Self::default() }
    }

    fn root(&mut self, files: Vec<File>) -> Result<Chart, Error> {
        let chart = self.chart(files, 0)?;
        match &*chart.metadata.api_version {
            "v1" | "v2" => Ok(chart),
            other => {
                Err(Error::file("Chart.yaml", format!("apiVersion {other:?} is not supported")))
            }
        }
    }

    fn chart(&mut self, files: Vec<File>, depth: usize) -> Result<Chart, Error> {
        let nodes_before = self.allowance.nodes;
        let (metadata, declares_dependencies) = self.metadata(&files)?;
        let is_v1 = metadata.api_version == "v1";
        let mut chart = Chart {
            is_handlebars: is_handlebars(&metadata)?,
            metadata,
            declares_dependencies,
            lock: None,
            values: Defaults::default(),
            schema: None,
            templates: Vec::new(),
            files: Vec::new(),
            subcharts: Vec::new(),
            own_size: size_of::<Chart>(),
            listing_size: (nodes_before - self.allowance.nodes) * NODE_BYTES,
            _guard: None,
        };
        let mut subcharts = BTreeMap::<String, Vec<File>>::new();
        for file in files {
            if let "Chart.lock" | "requirements.lock" = &*file.name {
                chart.lock = Some(self.document(&file)?);
            }
            match &*file.name {
                "Chart.yaml" | "Chart.lock" => {}
                "requirements.yaml" | "requirements.lock" if !is_v1 => {}
                "values.yaml" => {
                    self.allowance.count_yaml(&file.data)?;
                    chart.values = Defaults::read(&file.data, &mut self.allowance.nodes)
                        .map_err(|error| Error::file(&file.name, error))?;
                }
                "values.schema.json" => {
                    chart.own_size += file.data.len();
                    chart.schema = Some(file.data);
                }
                name if name.starts_with("templates/") => {
                    chart.own_size += size_of::<Template>() + name.len();
                    chart.own_size += match chart.is_handlebars {
                        true => crate::handlebars::parsed_size(&file.data),
                        false => 3 * file.data.len(),
                    };
                    chart.templates.push(self.template(file));
                }
                name => match name.strip_prefix("charts/").filter(|_| !name.ends_with(".prov")) {
                    Some(path) => {
                        let (subchart, name) = path.split_once('/').unwrap_or((path, ""));
                        let inner = File { name: name.to_owned(), data: file.data };
                        subcharts.entry(subchart.to_owned()).or_default().push(inner);
                    }
                    None => {
                        chart.own_size += file.data.len() + size_of::<File>() + name.len();
                        chart.listing_size += NODE_BYTES + name.len();
                        chart.files.push(file);
                    }
                },
            }
        }
        chart.own_size += (nodes_before - self.allowance.nodes) * NODE_BYTES;
        for (name, files) in subcharts.into_iter().filter(|(name, _)| !name.starts_with(['_', '.']))
        {
            let subchart = self.subchart(&name, files, depth + 1);
            chart
                .subcharts
                .push(subchart.map_err(|cause| Error::Subchart { name, cause: cause.into() })?);
        }
        Ok(chart)
    }

    fn subchart(&mut self, name: &str, mut files: Vec<File>, depth: usize) -> Result<Chart, Error> {
        if depth > MAX_SUBCHART_DEPTH {
            return Err(Limit::SubchartDepth.into());
        }
        let left = self.allowance.subcharts.checked_sub(1);
        self.allowance.subcharts = left.ok_or(Limit::SubchartCount)?;
        if let Some(packed) = files.first().filter(|_| name.ends_with(".tgz")) {
            files = archive::read(&packed.data, &mut self.allowance)?;
        }
        self.chart(files, depth)
    }

    /// Also says whether there is a list of dependencies.
    fn metadata(&mut self, files: &[File]) -> Result<(Metadata, bool), Error> {
        const NAME: &str = "Chart.yaml";
        let named = |name| files.iter().filter(move |file| file.name == name);
        if named(NAME).next().is_none() {
            return Err(Error::file(NAME, "the file is missing"));
        }
        let mut fields = Map::new();
        for file in named(NAME).chain(named("requirements.yaml")) {
            let mut document = self.document(file)?;
            respell_keys(&mut document);
            match document {
                Value::Object(more) => fields.extend(more),
                Value::Null => {}
                _ => return Err(Error::file(&file.name, "the file must hold a map")),
            }
        }
        let declares_dependencies = fields.get("dependencies").is_some_and(Value::is_array);
        let mut metadata =
            Metadata::deserialize(fields).map_err(|error| Error::file(NAME, error))?;
        if metadata.api_version.is_empty() {
            metadata.api_version = "v1".to_owned();
        }
        metadata.sanitize();
        metadata.validate().map_err(|problem| Error::file(NAME, problem))?;
        Ok((metadata, declares_dependencies))
    }

    fn document(&mut self, file: &File) -> Result<Value, Error> {
        self.allowance.count_yaml(&file.data)?;
        read_first_document(&file.data, Scalars::Typed, &mut self.allowance.nodes)
            .map_err(|error| Error::file(&file.name, error))
    }

    fn template(&mut self, File { name, data }: File) -> TemplateFile {
        let known = self.templates.entry((name.clone(), data.len()));
        let known = known.or_insert_with(|| (data.clone(), Arc::default()));
        if known.0 != data {
            *known = (data, Arc::default());
        }
        let (source, syntax) = known.clone();
        TemplateFile { name, source, syntax }
    }
}
