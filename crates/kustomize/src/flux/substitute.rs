//! `postBuild`: variables are put into an object's YAML text, so a value can change its type.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::Value;

use super::expand::expand;
use crate::budget::Budget;
use crate::error::Problem;

const OPT_OUT: &str = "kustomize.toolkit.fluxcd.io/substitute";

/// The variables of `postBuild`.
///
/// Flux does not substitute at all, not even defaults, when there is no variable and
/// `substituteStrategy` is not `Always`. For that, give no `Substitution`.
#[derive(Clone, Default)]
pub struct Substitution {
    /// By name. Line feeds in the values are dropped.
    pub variables: BTreeMap<String, String>,
    /// What becomes of a variable that is not among them and has no default.
    pub unset: Unset,
}

/// What becomes of a variable without a value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Unset {
    /// It is the empty text.
    #[default]
    Empty,
    /// The build fails, as with Flux's `StrictPostBuildSubstitutions`.
    Refused,
}

/// Leaves out the values, which can come from Secrets.
impl fmt::Debug for Substitution {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.variables.keys();
        f.debug_struct("Substitution")
            .field("variables", &names)
            .field("unset", &self.unset)
            .finish()
    }
}

impl Substitution {
    pub(super) fn check_names(&self) -> Result<(), Problem> {
        let is_valid = |name: &str| {
            name.starts_with(|c: char| !c.is_ascii_digit())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        let problem = "must be named with letters, digits and `_`, and no digit first";
        let invalid = self.variables.keys().find(|name| !is_valid(name));
        invalid.map_or(Ok(()), |name| Err(Problem::Variable { name: name.clone(), problem }))
    }

    pub(super) fn apply(&self, object: &mut Value, budget: &Budget) -> Result<(), Problem> {
        if ["labels", "annotations"]
            .iter()
            .any(|map| object["metadata"][map][OPT_OUT] == "disabled")
        {
            return Ok(());
        }
        let text = pawl_yaml::to_string(object);
        if text.contains('$') {
            let text = expand(&text, self, budget)?;
            *object = pawl_yaml::to_json(text.as_bytes()).map_err(Problem::Substituted)?;
            budget.place(&(&*object).into(), 0)?;
        }
        Ok(())
    }
}
