//! Fills values with the defaults of a chart and its subcharts.
//!
//! Maps are shared exactly where Helm shares them, because that shows: a subchart's defaults for
//! a deep table under `global` reach its parent and its siblings.

use pawl_gotemplate::{Map, Value};

use super::{Account, Tree};
use crate::{Error, Limit};

/// What a null does.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Nulls {
    /// It removes the default, and vanishes among the defaults.
    Delete,
    /// It stays, to take effect further down.
    Keep,
}

impl Tree<'_> {
    /// The values that templates see. `values` is filled in place.
    pub(crate) fn add_defaults(&self, values: &Map, account: &Account) -> Result<(), Error> {
        self.coalesce(values, Nulls::Delete, account)
    }

    pub(super) fn coalesce(
        &self,
        values: &Map,
        nulls: Nulls,
        account: &Account,
    ) -> Result<(), Error> {
        self.add_own_defaults(values, nulls, account)?;
        for child in &self.children {
            let child_values = match values.get(child.name()) {
                Some(Value::Map(map)) => map,
                Some(_) => return Err(Error::SubchartValues(child.name().to_owned())),
                None => Map::new(),
            };
            values.insert(child.name(), child_values.clone());
            inherit_globals(&child_values, values, account)?;
            child.coalesce(&child_values, nulls, account)?;
        }
        Ok(())
    }

    fn add_own_defaults(&self, values: &Map, nulls: Nulls, account: &Account) -> Result<(), Limit> {
        for (key, default) in self.defaults.read().iter() {
            match (values.get(key), default) {
                (Some(Value::Nil), _) if nulls == Nulls::Delete => drop(values.remove(key)),
                (Some(Value::Map(given)), Value::Map(default)) => {
                    let is_subchart = self.children.iter().any(|child| key == child.name());
                    let nulls = if is_subchart { Nulls::Keep } else { nulls };
                    fill(&given, &account.copy_defaults(default, nulls)?, nulls, 0, account)?;
                }
                (Some(_), _) => {}
                (None, Value::Nil) if nulls == Nulls::Delete => {}
                (None, Value::Map(default)) => {
                    values.insert(key.clone(), account.copy_defaults(default, nulls)?);
                }
                (None, default) => drop(values.insert(key.clone(), account.copy(default)?)),
            }
        }
        Ok(())
    }
}

impl Account {
    fn copy(&self, value: &Value) -> Result<Value, Limit> {
        value.deep_copy(&self.budget).map_err(past_limit)
    }

    pub(super) fn copy_map(&self, map: &Map) -> Result<Map, Limit> {
        Ok(self.copy(&map.clone().into())?.as_map().cloned().unwrap_or_default())
    }

    fn copy_defaults(&self, defaults: &Map, nulls: Nulls) -> Result<Map, Limit> {
        let copy = self.copy_map(defaults)?;
        if nulls == Nulls::Delete {
            remove_nulls(&copy);
        }
        Ok(copy)
    }

    fn visit(&self, map: &Map, depth: usize) -> Result<(), Limit> {
        let budget = &self.budget;
        budget.step(map.len() as u64).and_then(|()| budget.visit(depth, 0)).map_err(past_limit)
    }
}

fn past_limit(error: pawl_gotemplate::Error) -> Limit {
    Limit::Merging(error.to_string())
}

fn remove_nulls(map: &Map) {
    let mut null_keys = Vec::new();
    for (key, value) in map.read().iter() {
        match value {
            Value::Nil => null_keys.push(key.clone()),
            Value::Map(inner) => remove_nulls(inner),
            _ => {}
        }
    }
    for key in null_keys {
        map.remove(key);
    }
}

/// Gives `target` whatever of `source` it lacks, at any depth. Tables are adopted, not copied.
pub(super) fn fill(
    target: &Map,
    source: &Map,
    nulls: Nulls,
    depth: usize,
    account: &Account,
) -> Result<(), Limit> {
    account.visit(source, depth)?;
    for (key, default) in source.snapshot() {
        match (target.get(&key), default) {
            (None, default) => drop(target.insert(key, default)),
            (Some(Value::Map(given)), Value::Map(default)) => {
                fill(&given, &default, nulls, depth + 1, account)?;
            }
            (Some(Value::Nil), default) if nulls == Nulls::Delete && !default.is_nil() => {
                target.remove(key);
            }
            _ => {}
        }
    }
    Ok(())
}

/// The parent's globals win, except where one side has a table and the other has not.
fn inherit_globals(child: &Map, parent: &Map, account: &Account) -> Result<(), Limit> {
    const GLOBAL: &str = "global";
    let globals = |values: &Map| match values.get(GLOBAL) {
        None => Some(Map::new()),
        Some(value) => value.as_map().cloned(),
    };
    let (Some(own), Some(inherited)) = (globals(child), globals(parent)) else { return Ok(()) };
    account.visit(&inherited, 0)?;
    for (key, value) in inherited.snapshot() {
        let value = match (own.get(&key), value) {
            (own_value @ (None | Some(Value::Map(_))), Value::Map(table)) => {
                account.visit(&table, 0)?;
                let table = Map::from_entries(table.snapshot());
                if let Some(Value::Map(own_table)) = own_value {
                    fill(&table, &own_table, Nulls::Keep, 0, account)?;
                }
                table.into()
            }
            (Some(Value::Map(_)), _) | (_, Value::Map(_)) => continue,
            (_, value) => value,
        };
        own.insert(key, value);
    }
    child.insert(GLOBAL, own);
    Ok(())
}

/// The value at a path of keys joined by dots.
pub(crate) fn value_at(values: &Map, path: &str) -> Option<Value> {
    path.split('.').try_fold(Value::Map(values.clone()), |value, key| value.as_map()?.get(key))
}

pub(crate) fn table(values: &Map, path: &str) -> Option<Map> {
    value_at(values, path)?.as_map().cloned()
}
