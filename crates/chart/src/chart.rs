//! A chart in memory.

use std::any::Any;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use pawl_gotemplate::{Quota, Str, Template};
use serde_json::Value;

use crate::limits::Share;
use crate::load::{self, File};
use crate::values::Defaults;
use crate::values::convert::to_json;
use crate::{Error, Metadata};

/// A chart with its subcharts. It never changes, and threads can share it. Its templates
/// are parsed when a render first needs them, and kept.
pub struct Chart {
    pub(crate) metadata: Metadata,
    /// Even an empty list of dependencies changes how Helm treats subcharts.
    pub(crate) declares_dependencies: bool,
    pub(crate) is_handlebars: bool,
    pub(crate) lock: Option<Value>,
    pub(crate) values: Defaults,
    pub(crate) schema: Option<Str>,
    pub(crate) templates: Vec<TemplateFile>,
    /// What `.Files` holds.
    pub(crate) files: Vec<File>,
    pub(crate) subcharts: Vec<Chart>,
    /// Without the subcharts.
    pub(crate) own_size: usize,
    /// The part of that which a render copies for each alias: metadata and the names of files.
    pub(crate) listing_size: usize,
    pub(crate) _guard: Option<Box<dyn Any + Send + Sync>>,
}

pub(crate) struct TemplateFile {
    pub(crate) name: String,
    pub(crate) source: Str,
    pub(crate) syntax: Arc<Syntax>,
}

/// A parsed template. Files with the same source share it, as many subcharts bring the same library.
#[derive(Default)]
pub(crate) struct Syntax {
    pub(crate) go: OnceLock<Arc<Template>>,
    pub(crate) handlebars: OnceLock<handlebars::Template>,
}

impl Chart {
    /// Loads a gzipped tar archive.
    pub fn from_archive(bytes: &[u8]) -> Result<Self, Error> {
        load::archive(bytes, Share::default())
    }

    /// The same, with someone to ask for memory. A link is an [`Error::Link`], where Helm reads an empty file.
    pub fn from_archive_within(bytes: &[u8], quota: Arc<dyn Quota>) -> Result<Self, Error> {
        load::archive(bytes, Share(Some(quota)))
    }

    /// Loads a folder, without what its `.helmignore` names. Symbolic links must stay inside it.
    pub fn from_dir(folder: &Path) -> Result<Self, Error> {
        load::folder(folder, folder)
    }

    /// Loads a folder within `boundary`, such as a Git checkout, where symbolic links may lead.
    pub fn from_dir_within(folder: &Path, boundary: &Path) -> Result<Self, Error> {
        load::folder(folder, boundary)
    }

    /// Loads files that are in memory, by their paths in the chart. No ignore rule applies.
    pub fn from_files<'a>(
        files: impl Iterator<Item = (&'a str, &'a [u8])>,
        quota: Option<Arc<dyn Quota>>,
    ) -> Result<Self, Error> {
        load::files(files, Share(quota))
    }

    /// Keeps `guard`, such as the reservation of its memory, until the chart is dropped.
    #[must_use]
    pub fn guarded_by(self, guard: impl Any + Send + Sync) -> Self {
        Self { _guard: Some(Box::new(guard)), ..self }
    }

    /// The charts in its `charts/` folder.
    pub fn subcharts(&self) -> &[Self] {
        &self.subcharts
    }

    /// What `Chart.lock` or `requirements.lock` says.
    pub fn lock(&self) -> Option<&Value> {
        self.lock.as_ref()
    }

    /// What `Chart.yaml` says.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// Gives all the text that it and its subcharts hold: metadata, values, schemas, templates and files.
    pub fn for_each_text(&self, take: &mut dyn FnMut(&str)) {
        let values = to_json(&self.values.to_map().into());
        take(&pawl_yaml::to_string(&serde_json::json!([self.metadata, values])));
        let templates = self.templates.iter().map(|it| (&it.name, &it.source));
        for (name, content) in templates.chain(self.files.iter().map(|it| (&it.name, &it.data))) {
            take(name);
            str::from_utf8(content).into_iter().for_each(&mut *take);
        }
        self.schema.iter().filter_map(|it| str::from_utf8(it).ok()).for_each(&mut *take);
        self.subcharts.iter().for_each(|subchart| subchart.for_each_text(take));
    }

    /// Roughly how many bytes it takes in memory once it has been rendered.
    pub fn size(&self) -> usize {
        self.own_size + self.subcharts.iter().map(Self::size).sum::<usize>()
    }
}

impl std::fmt::Debug for Chart {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Chart")
            .field("name", &self.metadata.name)
            .field("version", &self.metadata.version)
            .finish_non_exhaustive()
    }
}
