//! Random commits over nested Kustomizations and releases. `PAWL_TEST_SEED` picks other ones.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::Value;

use super::{CLAIM, MAP, PVC, having, with};
use crate::support::{Dice, Resource, keep_looking};
use crate::sync::{KIND, Site};

const COMMITS: usize = 14;
const OWNER_KINDS: [&str; 2] = [KIND, "HelmRelease"];
/// The root, and two folders and two releases below it.
const OWNERS: usize = 5;
const FOLDERS: usize = 3;
const ITEMS: [&str; 6] = ["claim-0", "claim-1", "claim-2", "map-0", "map-1", "map-2"];

/// What Git holds.
#[derive(Debug)]
struct Tree {
    /// The folder that declares each owner, which comes before it. `None` if none does.
    parents: [Option<usize>; OWNERS],
    /// How often each has been renamed.
    renames: [usize; OWNERS],
    homes: [Option<usize>; ITEMS.len()],
    broken: Option<usize>,
}

impl Tree {
    fn name(&self, owner: usize) -> String {
        format!(
            "{}{owner}-{}",
            if owner < FOLDERS { "sync" } else { "release" },
            self.renames[owner]
        )
    }

    fn is_reached(&self, owner: usize) -> bool {
        owner == 0 || self.parents[owner].is_some_and(|parent| self.is_reached(parent))
    }

    fn items_of(&self, owner: usize) -> impl Iterator<Item = (&str, String)> {
        let own = ITEMS.into_iter().zip(self.homes).filter(move |(_, home)| *home == Some(owner));
        own.map(|(name, _)| {
            // The finalizer keeps a trace of even the briefest life.
            let claim = with(CLAIM, "metadata: {finalizers: [pawl.test/trace]}");
            (
                name,
                with(
                    if name.starts_with("claim") { &claim } else { MAP },
                    &format!("metadata: {{name: {name}}}"),
                ),
            )
        })
    }

    fn push(&self, site: &Site) {
        let declaration = |owner: usize| match owner < FOLDERS {
            true => site.kustomization(&self.name(owner), &format!("path: folder{owner}")),
            false => {
                let objects: Vec<_> =
                    self.items_of(owner).map(|(name, text)| format!("{name}: {text}")).collect();
                site.helm_release(&self.name(owner), &having(&objects.join(", ")))
            }
        };
        let files: Vec<_> = (0..FOLDERS)
            .map(|folder| {
                let owners =
                    (1..OWNERS).filter(|it| self.parents[*it] == Some(folder)).map(declaration);
                let fault = (self.broken == Some(folder)).then(|| "{".to_owned());
                let documents =
                    self.items_of(folder).map(|(_, text)| text).chain(owners).chain(fault);
                (
                    format!("folder{folder}/all.yaml"),
                    documents.fold("# all\n".to_owned(), |all, it| format!("{all}---\n{it}\n")),
                )
            })
            .collect();
        site.push(&files.iter().map(|(path, text)| (&**path, &**text)).collect::<Vec<_>>());
    }

    /// Every object that should be there, by name.
    fn wanted(&self) -> BTreeSet<String> {
        let reached = || (0..OWNERS).filter(|it| self.is_reached(*it));
        let items =
            reached().flat_map(|owner| self.items_of(owner)).map(|(name, _)| name.to_owned());
        reached().map(|owner| self.name(owner)).chain(items).collect()
    }

    fn change(&mut self, dice: &mut Dice, site: &Site) {
        let (owner, item) = (1 + dice.below(OWNERS - 1), dice.below(ITEMS.len()));
        let (action, folder) = (dice.below(12), dice.below(FOLDERS));
        if (5..9).contains(&action) {
            // Deleting a suspended one leaves its objects, on purpose.
            resume_all(site);
        }
        match action {
            0..4 => self.homes[item] = Some(dice.below(OWNERS)),
            4 => self.homes[item] = None,
            5 | 6 => self.renames[owner] += 1,
            7 => self.parents[owner] = Some(dice.below(owner.min(FOLDERS))),
            8 => self.parents[owner] = None,
            9 | 10 => self.broken = self.broken.xor(Some(folder)),
            _ => {
                let live = site.find(KIND, &self.name(folder)).filter(|it| !is_terminating(it));
                if live.is_some() && self.is_reached(folder) {
                    site.patch(KIND, &self.name(folder), "spec: {suspend: true}");
                }
            }
        }
        // One that comes back has a new name, so that no suspension can reach the old one as it goes.
        for gone in (1..OWNERS).filter(|it| !self.is_reached(*it)).collect::<Vec<_>>() {
            self.renames[gone] += 1;
        }
    }
}

fn is_terminating(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

fn name_of(object: &Value) -> String {
    object["metadata"]["name"].as_str().unwrap().to_owned()
}

fn resume_all(site: &Site) {
    for suspended in site.list(KIND).iter().filter(|it| it["spec"]["suspend"] == true) {
        site.patch(KIND, &name_of(suspended), "spec: {suspend: null}");
    }
}

fn owners(site: &Site) -> Vec<Resource> {
    OWNER_KINDS.iter().flat_map(|kind| site.list(kind)).map(Resource).collect()
}

/// Lets the controller get somewhere with a commit. What must hold does not depend on how far.
fn let_settle(site: &Site) {
    let state = || -> Vec<_> {
        let state =
            |it: Resource| (name_of(&it.0), it.verdict("Ready"), it.status()["inventory"].clone());
        owners(site).into_iter().map(state).collect()
    };
    let mut before = state();
    loop {
        std::thread::sleep(Duration::from_millis(400));
        if std::mem::replace(&mut before, state()) == before {
            return;
        }
    }
}

#[track_caller]
fn assert_no_claim_deleted(site: &Site, story: &[String]) {
    let deleted: Vec<_> =
        site.list(PVC).iter().filter(|it| is_terminating(it)).map(name_of).collect();
    assert!(deleted.is_empty(), "{deleted:?} deleted unapproved after {story:#?}");
}

/// The objects that are not going, with those of each release's own ConfigMap and Secrets under its name.
fn present(site: &Site) -> BTreeMap<&'static str, BTreeSet<String>> {
    let names = |kind| {
        let all = site.list(kind).into_iter().filter(|it| kind != PVC || !is_terminating(it));
        let name = |it: Value| {
            it["metadata"]["labels"]["name"].as_str().map_or_else(|| name_of(&it), str::to_owned)
        };
        (kind, all.map(name).filter(|name| name != "kube-root-ca.crt").collect())
    };
    [PVC, "ConfigMap", "Secret", KIND, "HelmRelease"].map(names).into()
}

fn run(round: usize) {
    let (site, mut dice) = (Site::new(&[("x", "x")]), Dice::new(round));
    let homes = std::array::from_fn(|_| Some(dice.below(OWNERS)));
    let mut tree = Tree {
        parents: [None, Some(0), Some(1), Some(0), Some(2)],
        renames: [0; OWNERS],
        homes,
        broken: None,
    };
    tree.push(&site);
    site.sync(&tree.name(0), "path: folder0");
    (FOLDERS..OWNERS).for_each(|release| _ = site.ready(&tree.name(release)));
    let mut story = vec![format!("{tree:?}")];
    for _ in 0..COMMITS {
        (0..=dice.below(2)).for_each(|_| tree.change(&mut dice, &site));
        story.push(format!("{tree:?}"));
        tree.push(&site);
        let_settle(&site);
        assert_no_claim_deleted(&site, &story);
    }

    tree.broken = None;
    tree.push(&site);
    resume_all(&site);
    let wanted = tree.wanted();
    for owner in (0..OWNERS).filter(|it| tree.is_reached(*it)) {
        _ = if owner < FOLDERS {
            site.synced(&tree.name(owner))
        } else {
            site.ready(&tree.name(owner))
        };
    }
    assert_no_claim_deleted(&site, &story);

    let named = |prefixes: &[&str]| {
        wanted
            .iter()
            .filter(|it| prefixes.iter().any(|prefix| it.starts_with(prefix)))
            .cloned()
            .collect()
    };
    let expected = BTreeMap::from([
        (PVC, named(&["claim"])),
        ("ConfigMap", named(&["map", "release"])),
        ("Secret", named(&["release"])),
        (KIND, named(&["sync"])),
        ("HelmRelease", named(&["release"])),
    ]);
    keep_looking(|| {
        let owners = owners(&site);
        for held in owners.iter().filter(|it| it.verdict("Held") == "True/DataWouldBeDeleted") {
            // The hold may have changed or ended since it was listed.
            site.run(&format!(
                "pawl approve {} {} -y --timeout 10s",
                held.0["kind"].as_str().unwrap(),
                name_of(&held.0)
            ));
        }
        let (found, verdicts) =
            (present(&site), owners.iter().map(|it| (name_of(&it.0), it.message("Ready"))));
        (found == expected).then_some(()).ok_or_else(|| {
            format!(
                "{expected:?}, not {found:?}, with {:#?} after {story:#?}",
                verdicts.collect::<Vec<_>>()
            )
        })
    });
}

#[test]
fn no_claim_goes_unapproved_and_nothing_else_is_left_behind() {
    std::thread::scope(|scope| (0..3).for_each(|round| _ = scope.spawn(move || run(round))));
}
