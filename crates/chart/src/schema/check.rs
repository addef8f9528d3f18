//! The keywords that apply schemas to a value and to its members.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::rc::Rc;

use pawl_gotemplate::{Executor, List, Map, Str, Value};

use super::documents::{Documents, Schema, absolute};
use super::keywords::Draft;
use super::{Problem, number, one_or_many, uri};

const MAX_VIOLATIONS_SHOWN: usize = 20;
const MAX_NESTING: usize = 500;

pub(super) type Outcome<T = ()> = Result<T, Problem>;

/// The positions of the members that have been checked, where `unevaluated...` will ask for them.
type Seen = Option<BTreeSet<usize>>;

pub(super) struct Checker<'a, 'x> {
    chart: &'a str,
    documents: &'a Documents,
    pub(super) executor: &'a mut Executor<'x>,
    violations: &'a mut Vec<String>,
    failures: usize,
    /// While a schema is only being tried, its failures are not violations.
    is_trial: bool,
    path: Vec<Str>,
    /// The address of each schema that is being applied, outermost first.
    scope: Vec<Rc<str>>,
}

impl<'a, 'x> Checker<'a, 'x> {
    pub(super) fn new(
        chart: &'a str,
        documents: &'a Documents,
        executor: &'a mut Executor<'x>,
        violations: &'a mut Vec<String>,
    ) -> Self {
        let (path, scope) = (Vec::new(), Vec::new());
        Self { chart, documents, executor, violations, failures: 0, is_trial: false, path, scope }
    }

    pub(super) fn run(mut self, values: &Value) -> Outcome {
        self.apply(&self.documents.root, values, &mut None)
    }

    /// `rule` must not quote the value, which may be secret.
    pub(super) fn require(&mut self, holds: bool, rule: impl Display) {
        self.failures += usize::from(!holds);
        if !holds && !self.is_trial && self.violations.len() < MAX_VIOLATIONS_SHOWN {
            let path: String = self.path.iter().map(|key| format!("/{key}")).collect();
            self.violations.push(format!("{}: at '{path}': {rule}", self.chart));
        }
    }

    fn apply(&mut self, schema: &Schema, value: &Value, outer_seen: &mut Seen) -> Outcome {
        self.executor.budget().step(4)?;
        let Value::Map(keywords) = &schema.value else {
            self.require(schema.value.is_true(), "is not allowed");
            return Ok(());
        };
        if self.scope.len() == MAX_NESTING {
            return Err(Problem::Unusable(format!(
                "exceeded the limit of {MAX_NESTING} nested schemas"
            )));
        }
        self.scope.push(Rc::clone(&schema.base));
        let leftovers = match value {
            Value::Map(_) if schema.draft >= Draft::V2019 => schema.get("unevaluatedProperties"),
            Value::List(_) if schema.draft >= Draft::V2019 => schema.get("unevaluatedItems"),
            _ => None,
        };
        let mut seen = (outer_seen.is_some() || leftovers.is_some()).then(BTreeSet::new);
        let is_only_reference = schema.is_only_reference();
        self.executor.budget().step(keywords.len() as u64)?;
        for (keyword, argument) in keywords.read().iter() {
            if schema.draft.shape_of(keyword).is_some() && (!is_only_reference || keyword == "$ref")
            {
                self.keyword(schema, keyword, argument, value, &mut seen)?;
            }
        }
        match value {
            Value::Map(map) if !is_only_reference => self.properties(schema, map, &mut seen)?,
            Value::List(items) if !is_only_reference => self.items(schema, items, &mut seen)?,
            _ => {}
        }
        if let Some(leftovers) = leftovers {
            let leftovers = schema.inner(&leftovers);
            for (index, (key, member)) in members(value).into_iter().enumerate() {
                if seen.as_mut().is_some_and(|seen| seen.insert(index)) {
                    self.member(&leftovers, key, &member)?;
                }
            }
        }
        self.scope.pop();
        outer_seen.iter_mut().zip(seen).for_each(|(outer, seen)| outer.extend(seen));
        Ok(())
    }

    /// Whether a value fits, without reporting why not.
    fn passes(&mut self, schema: &Schema, value: &Value, seen: &mut Seen) -> Outcome<bool> {
        let (failures, was_trial) = (self.failures, std::mem::replace(&mut self.is_trial, true));
        let mut own_seen = seen.as_ref().map(|_| BTreeSet::new());
        self.apply(schema, value, &mut own_seen)?;
        let passed = std::mem::replace(&mut self.failures, failures) == failures;
        self.is_trial = was_trial;
        seen.iter_mut().zip(own_seen.filter(|_| passed)).for_each(|(seen, own)| seen.extend(own));
        Ok(passed)
    }

    fn member(&mut self, schema: &Schema, key: Str, value: &Value) -> Outcome {
        self.path.push(key);
        self.apply(schema, value, &mut None)?;
        self.path.pop();
        Ok(())
    }

    fn keyword(
        &mut self,
        schema: &Schema,
        keyword: &Str,
        argument: &Value,
        value: &Value,
        seen: &mut Seen,
    ) -> Outcome {
        match (&**keyword, value) {
            (b"$ref" | b"$dynamicRef" | b"$recursiveRef", _) => {
                let target = self.target(schema, keyword, argument)?;
                self.apply(&target, value, seen)?;
            }
            (b"allOf", _) => {
                for part in one_or_many(argument) {
                    self.apply(&schema.inner(part), value, seen)?;
                }
            }
            (b"anyOf" | b"oneOf", _) => {
                let mut count = 0;
                for choice in one_or_many(argument) {
                    count += usize::from(self.passes(&schema.inner(choice), value, seen)?);
                    if count == 1 && keyword == "anyOf" && seen.is_none() {
                        break;
                    }
                }
                let holds = count == 1 || (count > 1 && keyword == "anyOf");
                self.require(holds, format_args!("fits {count} of the schemas in {keyword}"));
            }
            (b"not", _) => {
                let fits = self.passes(&schema.inner(argument), value, &mut None)?;
                self.require(!fits, "fits a schema that it must not");
            }
            (b"if", _) => {
                let fits = self.passes(&schema.inner(argument), value, seen)?;
                if let Some(branch) = schema.get(if fits { "then" } else { "else" }) {
                    self.apply(&schema.inner(&branch), value, seen)?;
                }
            }
            (b"dependencies" | b"dependentSchemas" | b"dependentRequired", Value::Map(map)) => {
                for (key, needed) in members(argument) {
                    self.executor.budget().step(1)?;
                    match needed {
                        _ if !map.contains_key(key) => {}
                        Value::List(_) => {
                            self.assert(schema, &"required".into(), &needed, value)?
                        }
                        _ => self.apply(&schema.inner(&needed), value, seen)?,
                    }
                }
            }
            (b"propertyNames", Value::Map(_)) => {
                for (key, _) in members(value) {
                    self.member(&schema.inner(argument), key.clone(), &key.into())?;
                }
            }
            (b"contains", Value::List(items)) => self.contains(schema, argument, items, seen)?,
            _ => self.assert(schema, keyword, argument, value)?,
        }
        Ok(())
    }

    /// A dynamic reference goes to the outermost schema in use that has the same anchor.
    fn target(&self, schema: &Schema, keyword: &Str, argument: &Value) -> Outcome<Schema> {
        let reference = absolute(schema, argument);
        self.executor.budget().step(reference.len() as u64 / 4)?;
        let target = self.documents.find(&reference)?;
        let (_, anchor) = uri::split_fragment(&reference);
        let is_dynamic = |schema: &Schema| match &**keyword {
            b"$dynamicRef" => schema.text("$dynamicAnchor").is_some_and(|name| name == anchor),
            b"$recursiveRef" => schema.get("$recursiveAnchor").is_some_and(|flag| flag.is_true()),
            _ => false,
        };
        if !is_dynamic(&target) {
            return Ok(target);
        }
        self.executor.budget().step(8 * self.scope.len() as u64)?;
        let in_scope =
            |base| self.documents.find(format!("{base}#{anchor}").trim_end_matches('#')).ok();
        Ok(self.scope.iter().filter_map(in_scope).find(is_dynamic).unwrap_or(target))
    }

    fn properties(&mut self, schema: &Schema, map: &Map, seen: &mut Seen) -> Outcome {
        let named = schema.get("properties").and_then(|named| named.as_map().cloned());
        let patterned = schema.get("patternProperties").as_ref().map(members).unwrap_or_default();
        let additional = schema.get("additionalProperties");
        self.executor.budget().step((map.len() + patterned.len()) as u64)?;
        for (index, (key, value)) in map.read().iter().enumerate() {
            let mut rules = Vec::from_iter(named.as_ref().and_then(|named| named.get(key)));
            for (pattern, rule) in &patterned {
                if self.matches(pattern, key)? {
                    rules.push(rule.clone());
                }
            }
            for rule in rules.iter().chain(additional.iter().filter(|_| rules.is_empty())) {
                self.member(&schema.inner(rule), key.clone(), value)?;
                seen.iter_mut().for_each(|seen| _ = seen.insert(index));
            }
        }
        Ok(())
    }

    fn items(&mut self, schema: &Schema, items: &List, seen: &mut Seen) -> Outcome {
        let (leading, rest) = match (schema.draft, schema.get("items")) {
            (Draft::V2020, rest) => (schema.get("prefixItems"), rest),
            (_, leading @ Some(Value::List(_))) => (leading, schema.get("additionalItems")),
            (_, rest) => (None, rest),
        };
        let rules = leading.iter().flat_map(one_or_many).chain(rest.iter().cycle());
        for (index, (item, rule)) in items.iter().zip(rules).enumerate() {
            self.member(&schema.inner(rule), index.to_string().into(), item)?;
            seen.iter_mut().for_each(|seen| _ = seen.insert(index));
        }
        Ok(())
    }

    fn contains(
        &mut self,
        schema: &Schema,
        rule: &Value,
        items: &List,
        seen: &mut Seen,
    ) -> Outcome {
        let mut count = 0.0;
        for (index, item) in items.iter().enumerate() {
            if self.passes(&schema.inner(rule), item, &mut None)? {
                count += 1.0;
                seen.iter_mut()
                    .filter(|_| schema.draft == Draft::V2020)
                    .for_each(|seen| _ = seen.insert(index));
            }
        }
        let bound =
            |keyword| number(&schema.get(keyword).filter(|_| schema.draft >= Draft::V2019)?);
        let allowed =
            bound("minContains").unwrap_or(1.0)..=bound("maxContains").unwrap_or(f64::MAX);
        self.require(
            allowed.contains(&count),
            format_args!("has {count} items that fit `contains`"),
        );
        Ok(())
    }
}

fn members(value: &Value) -> Vec<(Str, Value)> {
    match value {
        Value::Map(map) => map.snapshot(),
        Value::List(items) => {
            items.iter().enumerate().map(|(i, item)| (i.to_string().into(), item.clone())).collect()
        }
        _ => Vec::new(),
    }
}
