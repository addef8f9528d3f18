//! Puts tags in a policy's order. Pure.

use std::borrow::Cow;
use std::cmp::Ordering;

use pawl_api::image::{Direction, ImagePolicySpec};
use pawl_base::ReconcileError;
use pawl_fetch::versions::{self, non_empty};
use pawl_gotemplate::GoRegex;
use pawl_semver::Constraints;

pub(super) const INVALID: &str = "InvalidPolicy";
/// Bounds what an extraction can make of a tag.
const LONGEST_EXTRACT: usize = 64;

pub(crate) struct Ranking {
    filter: GoRegex,
    extract: Option<String>,
    order: Order,
}

enum Order {
    Versions(Constraints),
    Alphabetical(Direction),
    Numerical(Direction),
}

impl Ranking {
    pub(crate) fn of(spec: &ImagePolicySpec) -> Result<Self, ReconcileError> {
        let invalid = |message: String| ReconcileError::stalled(INVALID, message);
        let order = match (&spec.policy.semver, &spec.policy.alphabetical, &spec.policy.numerical) {
            (Some(it), ..) => Order::Versions(Constraints::parse(&it.range).map_err(|_| {
                invalid(format!(
                    "spec.policy.semver.range is not a range of versions: {:?}",
                    it.range
                ))
            })?),
            (_, Some(it), _) => Order::Alphabetical(it.order),
            (.., Some(it)) => Order::Numerical(it.order),
            _ => {
                return Err(invalid(
                    "spec.policy needs one of semver, alphabetical and numerical".into(),
                ));
            }
        };
        let filter = spec.filter_tags.clone().unwrap_or_default();
        let extract = non_empty(&filter.extract).map(str::to_owned);
        if extract.as_ref().is_some_and(|it| it.len() > LONGEST_EXTRACT) {
            return Err(invalid(format!(
                "spec.filterTags.extract is longer than the limit of {LONGEST_EXTRACT} bytes"
            )));
        }
        let filter =
            crate::regex(INVALID, "spec.filterTags.pattern", &filter.pattern.unwrap_or_default())?;
        Ok(Self { filter, extract, order })
    }

    /// The tags that the policy admits, the latest first. The result does not depend on the order of `tags`.
    pub(super) fn rank<'a>(
        &self,
        tags: impl Iterator<Item = &'a str>,
    ) -> Result<Vec<&'a str>, ReconcileError> {
        let keyed =
            tags.filter(|tag| !is_attachment(tag)).filter_map(|tag| Some((self.key(tag)?, tag)));
        Ok(match &self.order {
            Order::Versions(range) => {
                let parsed = keyed.filter_map(|(key, tag)| {
                    Some((versions::parse(&key).filter(|it| range.matches(it))?, tag))
                });
                sorted(parsed.collect(), Direction::Asc, |a, b| {
                    a.cmp(b).then_with(|| a.original().cmp(b.original()))
                })
            }
            Order::Alphabetical(direction) => sorted(keyed.collect(), *direction, Ord::cmp),
            Order::Numerical(direction) => {
                let parsed = keyed.map(|(key, tag)| Ok((number(&key, tag)?, tag)));
                let compare =
                    |a: &(f64, _), b: &(f64, _)| a.0.total_cmp(&b.0).then(Ord::cmp(&a.1, &b.1));
                sorted(parsed.collect::<Result<_, ReconcileError>>()?, *direction, compare)
            }
        })
    }

    /// What is compared, if the filter lets the tag through.
    fn key<'a>(&self, tag: &'a str) -> Option<Cow<'a, str>> {
        let Some(template) = &self.extract else {
            return self.filter.is_match(tag).then_some(tag.into());
        };
        self.filter.extract(template, tag).map(Cow::Owned)
    }

    /// Whether the policy admits both tags, and prefers the first.
    pub(crate) fn is_ahead(&self, tag: &str, other: &str) -> bool {
        tag != other && self.rank([tag, other].into_iter()).is_ok_and(|it| it == [tag, other])
    }
}

fn sorted<K>(
    mut tags: Vec<(K, &str)>,
    direction: Direction,
    compare: impl Fn(&K, &K) -> Ordering,
) -> Vec<&str> {
    tags.sort_unstable_by(|a, b| match direction {
        Direction::Asc => compare(&b.0, &a.0).then(a.1.cmp(b.1)),
        Direction::Desc => compare(&a.0, &b.0).then(a.1.cmp(b.1)),
    });
    tags.into_iter().map(|(_, tag)| tag).collect()
}

/// With the whole number too, since a float cannot tell two timestamps in nanoseconds apart.
fn number(key: &str, tag: &str) -> Result<(f64, Option<i128>), ReconcileError> {
    let value = key.parse().ok().filter(|it: &f64| it.is_finite()).ok_or_else(|| {
        let message = format!(
            "{key:?} of the tag {tag} is not a number; spec.filterTags can leave such tags out"
        );
        ReconcileError::blocked("Failure", message)
    })?;
    Ok((value, key.parse().ok()))
}

/// Signatures and attestations are stored under the digest of their image. They are no images themselves.
fn is_attachment(tag: &str) -> bool {
    let hash = tag.strip_prefix("sha256-").and_then(|rest| rest.split('.').next());
    hash.is_some_and(|it| it.len() == 64 && it.bytes().all(|c| c.is_ascii_hexdigit()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn rank(spec: &str, tags: &str) -> Result<String, ReconcileError> {
        let spec =
            pawl_yaml::to_json(format!("{{imageRepositoryRef: {{name: a}}, {spec}}}").as_bytes())
                .unwrap();
        Ok(Ranking::of(&serde_json::from_value(spec).unwrap())?.rank(tags.split(' '))?.join(" "))
    }

    #[test]
    fn tags_are_ordered_as_the_spec_says() {
        let timestamps = r"filterTags: {pattern: '^main-\w+-(?P<ts>\d+)', extract: $ts}, policy: {numerical: {}}";
        let signed = format!("a sha256-{0} sha256-{0}.att", "0".repeat(64));
        for (spec, tags, expected) in [
            (
                "policy: {semver: {range: 1.x}}",
                "1.9.0 v1.10.0 1.11 2.0.0 1.12.0-rc.1 latest",
                "v1.10.0 1.9.0",
            ),
            (
                "policy: {semver: {range: '>=1.0.0-0'}}",
                "1.0.0-rc.2 1.0.0 1.0.0-rc.10",
                "1.0.0 1.0.0-rc.10 1.0.0-rc.2",
            ),
            ("policy: {alphabetical: {}}", "10 9 B a", "a B 9 10"),
            ("policy: {alphabetical: {order: desc}}", "10 9 B a", "10 9 B a"),
            ("policy: {alphabetical: {}}", &signed, "a"),
            ("policy: {numerical: {order: desc}}", "10 9.5 9", "9 9.5 10"),
            (
                "policy: {numerical: {}}",
                "1700000000000000001 1700000000000000002",
                "1700000000000000002 1700000000000000001",
            ),
            (
                r"policy: {alphabetical: {}}, filterTags: {pattern: '^[\w-.]{40}$|\Qa.\E'}",
                "ab a.b",
                "a.b",
            ),
            (timestamps, "main-f-9 dev-a-11 main-a-10", "main-a-10 main-f-9"),
        ] {
            assert_eq!(rank(spec, tags).unwrap(), expected, "{spec}");
        }
    }

    #[test]
    fn a_bad_policy_or_tag_is_named() {
        for (spec, words) in [
            ("policy: {}", "needs one of"),
            ("policy: {semver: {range: newest}}", "is not a range"),
            ("policy: {alphabetical: {}}, filterTags: {pattern: '('}", "pattern is invalid"),
            ("policy: {numerical: {}}", "the tag inf is not a number"),
        ] {
            assert!(rank(spec, "1 inf").unwrap_err().message.contains(words), "{spec}");
        }
    }

    proptest! {
        #[test]
        fn the_order_of_the_registrys_list_does_not_matter(
            tags in prop::collection::vec("[ab]-v?[01]{1,2}\\.[01](\\.0)?", 1..8),
            policy in prop::sample::select(&["semver: {range: '*'}", "alphabetical: {}"][..]),
        ) {
            let spec = format!("policy: {{{policy}}}, filterTags: {{pattern: '-(.*)', extract: $1}}");
            let reversed = Vec::from_iter(tags.iter().rev().cloned());
            prop_assert_eq!(rank(&spec, &tags.join(" ")).unwrap(), rank(&spec, &reversed.join(" ")).unwrap());
        }
    }
}
