//! A chart as one release sees it: subcharts under their aliases, and without those that are off.

mod coalesce;
mod enable;
mod import;

use pawl_gotemplate::{Budget, Map};

use crate::limits::{MAX_ALIASED_BYTES, MAX_SUBCHARTS, MAX_UNPACKED_BYTES, Share};
use crate::values::convert::from_json_map;
use crate::{Chart, CrdFile, Error, Limit, Manifest, Metadata, Values};
pub(crate) use coalesce::{table, value_at};
pub(crate) use enable::is_in_range;

#[derive(Clone)]
pub(crate) struct Tree<'a> {
    pub(crate) chart: &'a Chart,
    /// With the alias as its name, and only the dependencies that are on.
    pub(crate) metadata: Metadata,
    /// Never changed in place, so that aliases can share them.
    pub(crate) defaults: Map,
    pub(crate) children: Vec<Tree<'a>>,
}

/// Counts the work of building a tree and merging its values.
pub(crate) struct Account {
    budget: Budget,
    subcharts_left: usize,
    aliased_bytes_left: usize,
}

impl Account {
    pub(crate) fn new(share: &Share) -> Self {
        Self {
            budget: share.budget(),
            subcharts_left: MAX_SUBCHARTS,
            aliased_bytes_left: MAX_ALIASED_BYTES,
        }
    }

    /// Counts one more copy of a subchart, with its own subcharts.
    fn count_alias(&mut self, tree: &Tree<'_>) -> Result<(), Limit> {
        let left = self.aliased_bytes_left.checked_sub(tree.chart.listing_size);
        self.aliased_bytes_left = left.ok_or(Limit::AliasedSize)?;
        self.count_subcharts(tree.children.len())?;
        tree.children.iter().try_for_each(|child| self.count_alias(child))
    }

    fn count_subcharts(&mut self, count: usize) -> Result<(), Limit> {
        self.subcharts_left = self.subcharts_left.checked_sub(count).ok_or(Limit::SubchartCount)?;
        Ok(())
    }
}

impl<'a> Tree<'a> {
    pub(crate) fn resolve(
        chart: &'a Chart,
        values: &Values,
        version_override: Option<&str>,
        account: &mut Account,
    ) -> Result<Self, Error> {
        let is_present = |name: &&String| chart.subcharts.iter().any(|c| c.metadata.name == **name);
        let declared = chart.metadata.dependencies.iter().map(|dependency| &dependency.name);
        let missing: Vec<_> = declared.filter(|name| !is_present(name)).cloned().collect();
        if !missing.is_empty() {
            return Err(Error::MissingDependencies(missing));
        }
        let mut tree = Self::as_loaded(chart);
        if let Some(version) = version_override {
            version.clone_into(&mut tree.metadata.version);
        }
        tree.select_subcharts(&from_json_map(&values.0), "", account)?;
        tree.import_values(account)?;
        Ok(tree)
    }

    fn as_loaded(chart: &'a Chart) -> Self {
        Self {
            chart,
            metadata: chart.metadata.clone(),
            defaults: chart.values.to_map(),
            children: chart.subcharts.iter().map(Self::as_loaded).collect(),
        }
    }

    pub(crate) fn name(&self) -> &str {
        &self.metadata.name
    }

    pub(crate) fn crds(&self) -> Result<Vec<CrdFile>, Error> {
        let mut crds = Vec::new();
        self.collect_crds(self.name(), &mut crds, &mut 0)?;
        Ok(crds)
    }

    fn collect_crds(
        &self,
        path: &str,
        crds: &mut Vec<CrdFile>,
        bytes: &mut u64,
    ) -> Result<(), Error> {
        let is_manifest = |name: &str| {
            let extension = name.rsplit('.').next().unwrap_or_default();
            ["yaml", "yml", "json"].iter().any(|known| known.eq_ignore_ascii_case(extension))
        };
        let files = self.chart.files.iter();
        for file in files.filter(|file| file.name.starts_with("crds/") && is_manifest(&file.name)) {
            let path = format!("{path}/{}", file.name);
            // Each alias of a subchart brings its own copy.
            *bytes += (path.len() + file.data.len()) as u64;
            if *bytes > MAX_UNPACKED_BYTES {
                return Err(Limit::UnpackedSize.into());
            }
            crds.push(CrdFile { path, data: file.data.clone() });
        }
        self.children.iter().try_for_each(|child| {
            child.collect_crds(&format!("{path}/charts/{}", child.name()), crds, bytes)
        })
    }
}

impl Chart {
    /// The files in `crds/` of the chart and of the subcharts that `values` leave on.
    pub fn crds(&self, values: &Values) -> Result<Vec<Manifest>, Error> {
        let files =
            Tree::resolve(self, values, None, &mut Account::new(&Share::default()))?.crds()?;
        Ok(files.into_iter().map(Manifest::from).collect())
    }
}
