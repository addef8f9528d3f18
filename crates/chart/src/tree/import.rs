//! `import-values`: a parent takes tables from its subcharts.

use pawl_gotemplate::Map;
use serde_json::{Value as Json, json};

use super::coalesce::{Nulls, fill, table};
use super::{Account, Tree};
use crate::Error;

impl Tree<'_> {
    /// From the leaves up, makes a parent's defaults those of its whole tree, plus its imports.
    pub(super) fn import_values(&mut self, account: &Account) -> Result<(), Error> {
        self.children.iter_mut().try_for_each(|child| child.import_values(account))?;
        if self.metadata.dependencies.is_empty() {
            return Ok(());
        }
        let defaults = Map::new();
        self.coalesce(&defaults, Nulls::Keep, account)?;
        let imports = self.normalize_imports();
        self.defaults = if imports.is_empty() {
            defaults
        } else {
            let mut tables = Vec::new();
            collect_tables(&defaults, &mut tables);
            let result = with_imports(&defaults, &imports, account);
            if result.is_err() {
                // A table imported into itself is a cycle, which would never be freed.
                for table in tables {
                    table.snapshot().into_iter().for_each(|(key, _)| drop(table.remove(key)));
                }
            }
            result?
        };
        Ok(())
    }

    /// Rewrites each import in its long form, as `.Chart` shows it. Gives source and target paths.
    fn normalize_imports(&mut self) -> Vec<(String, String)> {
        let mut imports = Vec::new();
        for dependency in &mut self.metadata.dependencies {
            dependency.import_values.retain_mut(|import| {
                let text =
                    |field: &Json| field.as_str().map_or_else(|| field.to_string(), str::to_owned);
                let (child, parent) = match &*import {
                    Json::String(export) => (format!("exports.{export}"), ".".to_owned()),
                    Json::Object(_) => (text(&import["child"]), text(&import["parent"])),
                    _ => return false,
                };
                *import = json!({"child": child, "parent": parent});
                imports.push((format!("{}.{child}", dependency.name), parent));
                true
            });
        }
        imports
    }
}

/// The parent's own values win over imports, and earlier imports over later ones.
fn with_imports(
    defaults: &Map,
    imports: &[(String, String)],
    account: &Account,
) -> Result<Map, Error> {
    let imported = Map::new();
    for (source, target) in imports {
        let Some(found) = table(defaults, source) else { continue };
        // One level more than can be copied is enough to be refused.
        let keys = target.rsplit('.').filter(|_| target != ".").take(pawl_yaml::MAX_DEPTH + 2);
        let placed = keys.fold(found, |inner, key| Map::from_iter([(key, inner)]));
        fill(&imported, &placed, Nulls::Keep, 0, account)?;
    }
    let merged = account.copy_map(defaults)?;
    fill(&merged, &account.copy_map(&imported)?, Nulls::Keep, 0, account)?;
    Ok(merged)
}

fn collect_tables(map: &Map, tables: &mut Vec<Map>) {
    tables.push(map.clone());
    for inner in map.read().iter().filter_map(|(_, value)| value.as_map()) {
        collect_tables(inner, tables);
    }
}
