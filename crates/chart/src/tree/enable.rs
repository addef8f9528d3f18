//! Which subcharts take part: aliases, tags and conditions.

use pawl_gotemplate::{Map, Value};
use pawl_semver::{Constraints, Version};

use super::coalesce::{Nulls, table, value_at};
use super::{Account, Tree};
use crate::{Dependency, Error};

impl Tree<'_> {
    /// `prefix` is where this chart's values are in `values`, such as `db.` for the subchart `db`.
    pub(super) fn select_subcharts(
        &mut self,
        values: &Map,
        prefix: &str,
        account: &mut Account,
    ) -> Result<(), Error> {
        if !self.chart.declares_dependencies {
            return Ok(());
        }
        self.apply_aliases(account)?;
        let is_unconditional = |d: &Dependency| d.condition.is_empty() && d.tags.is_empty();
        let has_choices = !self.metadata.dependencies.iter().all(is_unconditional)
            || self.children.iter().any(|child| child.chart.declares_dependencies);
        let mut values = values.clone();
        if has_choices {
            values = account.copy_map(&values)?;
            self.coalesce(&values, Nulls::Delete, account)?;
        }
        self.metadata.dependencies.retain_mut(|dependency| {
            dependency.enabled = is_enabled(dependency, &values, prefix);
            if !dependency.enabled {
                self.children.retain(|child| child.name() != dependency.name);
            }
            dependency.enabled
        });
        self.children.iter_mut().try_for_each(|child| {
            let prefix = format!("{prefix}{}.", child.name());
            child.select_subcharts(&values, &prefix, account)
        })
    }

    /// Subcharts that no dependency matches stay as they are, and come first.
    fn apply_aliases(&mut self, account: &mut Account) -> Result<(), Error> {
        let loaded = std::mem::take(&mut self.children);
        account.count_subcharts(self.metadata.dependencies.len())?;
        let dependencies = &mut self.metadata.dependencies;
        let is_declared = |child: &Self| dependencies.iter().any(|d| satisfies(child, d));
        self.children.extend(loaded.iter().filter(|child| !is_declared(child)).cloned());
        for dependency in dependencies {
            let child = loaded.iter().find(|child| satisfies(child, dependency));
            dependency.name = dependency.effective_name().to_owned();
            if let Some(child) = child {
                if !dependency.alias.is_empty() {
                    account.count_alias(child)?;
                }
                let mut child = child.clone();
                child.metadata.name.clone_from(&dependency.name);
                self.children.push(child);
            }
        }
        Ok(())
    }
}

fn satisfies(subchart: &Tree<'_>, dependency: &Dependency) -> bool {
    subchart.name() == dependency.name
        && is_in_range(&subchart.metadata.version, &dependency.version)
}

pub(crate) fn is_in_range(version: &str, range: &str) -> bool {
    Constraints::parse(range)
        .is_ok_and(|range| Version::parse(version).is_ok_and(|v| range.matches(&v)))
}

/// The first condition that is set decides. Failing that, any tag that is on does, and then any that
/// is off.
fn is_enabled(dependency: &Dependency, values: &Map, prefix: &str) -> bool {
    let switch = |value| if let Some(Value::Bool(on)) = value { Some(on) } else { None };
    let mut conditions = dependency.condition.trim().split(',').filter(|path| !path.is_empty());
    conditions
        .find_map(|path| switch(value_at(values, &format!("{prefix}{path}"))))
        .or_else(|| {
            let tags = table(values, "tags")?;
            dependency.tags.iter().filter_map(|tag| switch(tags.get(tag))).max()
        })
        .unwrap_or(true)
}
