//! Random commits: the plan of each names exactly the objects that the controller then creates, changes and deletes.
//!
//! `PAWL_TEST_COMMITS` sets how many there are.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::text;
use crate::support::{Dice, Resource, keep_looking};
use crate::sync::{KIND, Site, map};

/// Two Kustomizations, each of which declares one of the two releases. `root` also declares `inner`.
const OWNERS: [&str; 4] = ["root", "inner", "outer-app", "inner-app"];
const VERSIONS: [&str; 3] = ["1.0.0", "1.1.0", "2.0.0"];
const ITEMS: usize = 5;

/// What Git holds.
#[derive(Clone, Debug)]
struct Tree {
    is_declared: [bool; 4],
    /// Those of the releases.
    versions: [usize; 2],
    notes: [usize; 2],
    /// Each ConfigMap's owner and note.
    items: [(Option<usize>, usize); ITEMS],
}

impl Tree {
    fn has(&self, owner: usize) -> bool {
        self.is_declared[owner] && (owner != 3 || self.is_declared[1])
    }

    fn change(&mut self, dice: &mut Dice) {
        let (item, release) = (dice.below(ITEMS), dice.below(2));
        match dice.below(9) {
            0 => self.is_declared[1 + dice.below(3)] ^= true,
            1 => self.is_declared = [true; 4],
            2 => self.versions[release] = dice.below(VERSIONS.len()),
            3 => self.notes[release] += 1,
            4 => self.items[item].0 = None,
            5 => self.items[item].1 += 1,
            _ => self.items[item].0 = Some(dice.below(OWNERS.len())),
        }
    }

    fn items_of(&self, owner: usize) -> impl Iterator<Item = (String, String)> {
        let own = self.items.iter().enumerate().filter(move |(_, (home, _))| *home == Some(owner));
        own.map(|(number, (_, note))| (format!("item-{number}"), format!("note-{note}")))
    }

    /// The release in `inner` takes its note from a ConfigMap.
    fn manifests(&self, folder: usize, site: &Site) -> Vec<String> {
        let mut manifests =
            Vec::from_iter(self.items_of(folder).map(|(name, note)| map(&name, &note)));
        manifests.extend(
            (folder == 0 && self.is_declared[1]).then(|| site.kustomization("inner", "{}")),
        );
        let (release, note) =
            (folder + 2, json!({ "note": format!("note-{}", self.notes[folder]) }));
        let object = |(name, note)| {
            (name, json!({ "apiVersion": "v1", "kind": "ConfigMap", "data": { "note": note } }))
        };
        let mut spec = json!({ "chart": { "spec": { "version": VERSIONS[self.versions[folder]] } },
            "values": { "objects": serde_json::Map::from_iter(self.items_of(release).map(object)) } });
        if folder == 0 {
            spec["values"]["note"] = note["note"].clone();
        } else {
            spec["valuesFrom"] = json!([{ "kind": "ConfigMap", "name": "values" }]);
            manifests.push(json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": "values" }, "data": { "values.yaml": note.to_string() } }).to_string());
        }
        manifests.extend(
            self.is_declared[release]
                .then(|| site.release_file(OWNERS[release], &spec.to_string())),
        );
        manifests
    }

    fn commit(&self, site: &Site) {
        let [root, inner] = [0, 1].map(|folder| {
            format!("# Made at random.\n{}", self.manifests(folder, site).join("\n---\n"))
        });
        site.propose(&[("root/all.yaml", &root), ("inner/all.yaml", &inner)]);
    }

    /// Has the controller fetch the commit, and waits until each owner has just what it should.
    fn apply(&self, site: &Site) {
        site.request("GitRepository", "repo", &[]);
        let is_settled = |owner: usize| {
            let object = Resource(
                site.find(if owner < 2 { KIND } else { "HelmRelease" }, OWNERS[owner])
                    .unwrap_or_default(),
            );
            if !self.has(owner) {
                return object.0.is_null();
            }
            let listed = object.status()["inventory"]["entries"].as_array().map_or(0, Vec::len);
            let is_current = match owner {
                0 | 1 => {
                    let wanted = self.manifests(owner, site).len() + if owner == 0 { 3 } else { 0 };
                    object.status()["lastAppliedRevision"] == site.revision() && listed == wanted
                }
                _ => {
                    let data =
                        site.find("ConfigMap", OWNERS[owner]).unwrap_or_default()["data"].take();
                    data["version"] == VERSIONS[self.versions[owner - 2]]
                        && data["note"] == format!("note-{}", self.notes[owner - 2])
                        && listed == 1 + self.items_of(owner).count()
                }
            };
            is_current && object.is("Ready", "True") && object.condition("Reconciling").is_null()
        };
        keep_looking(|| match (0..OWNERS.len()).find(|owner| !is_settled(*owner)) {
            Some(owner) => Err(format!("{} to settle at {self:?}", OWNERS[owner])),
            None => Ok(()),
        });
    }
}

/// Each object without what only the server and the controllers write.
fn cluster(site: &Site) -> BTreeMap<String, Value> {
    let objects = ["ConfigMap", "HelmRelease", KIND]
        .into_iter()
        .flat_map(|kind| site.list(kind).into_iter().map(move |it| (kind, it)));
    let essence = |(kind, it): (&str, Value)| {
        let content = json!([
            it["metadata"]["labels"],
            it["metadata"]["annotations"],
            it["data"],
            it["spec"]
        ]);
        (format!("{kind}/{}", text(&it["metadata"]["name"])), content)
    };
    objects.map(essence).collect()
}

fn happened(before: &BTreeMap<String, Value>, after: &BTreeMap<String, Value>) -> BTreeSet<String> {
    let verb = |name: &String| match (before.get(name), after.get(name)) {
        (None, _) => Some(format!("create {name}")),
        (_, None) => Some(format!("delete {name}")),
        (old, new) => (old != new).then(|| format!("update {name}")),
    };
    before.keys().chain(after.keys()).filter_map(verb).collect()
}

#[test]
fn a_plan_names_just_the_objects_that_the_controller_then_creates_changes_and_deletes() {
    let commits = std::env::var("PAWL_TEST_COMMITS").map_or(8, |it| it.parse().unwrap());
    let (site, mut dice) = (Site::with_root(&[]), Dice::new(0));
    VERSIONS[1..].iter().for_each(|version| site.publish("objects", version));
    let items = std::array::from_fn(|_| (Some(dice.below(OWNERS.len())), 0));
    let mut tree = Tree { is_declared: [true; 4], versions: [0; 2], notes: [0; 2], items };
    let (mut earlier, mut seen) = (None, BTreeSet::new());
    for _ in 0..commits {
        tree.commit(&site);
        let (before, [live, offline]) = (cluster(&site), site.plans());
        tree.apply(&site);
        let happened = happened(&before, &cluster(&site));
        let story = format!("from {earlier:?} to {tree:?}");
        assert_eq!(
            (live.code, &live.changes()),
            (i32::from(!happened.is_empty()), &happened),
            "{story}: {}",
            live.text
        );
        // With no cluster, the plan does not see the labels that a move changes.
        let without_updates = |all: &BTreeSet<String>| {
            Vec::from_iter(all.iter().filter(|it| !it.starts_with("update")).cloned())
        };
        assert_eq!(
            without_updates(&offline.changes()),
            without_updates(&happened),
            "{story}: {}",
            offline.text
        );
        assert!(offline.changes().is_subset(&happened), "{story}: {}", offline.text);
        seen.extend(happened.iter().map(|it| it[..6].to_owned()));
        earlier = Some(tree.clone());
        (0..=dice.below(3)).for_each(|_| tree.change(&mut dice));
    }
    assert!(seen.len() >= 2, "only {seen:?} happened");
    assert_eq!(site.plan("-o json").changes(), BTreeSet::new());
}
