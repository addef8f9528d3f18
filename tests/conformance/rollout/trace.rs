//! Every state that pods and StatefulSets pass through, as the API server tells it.

use std::collections::{BTreeMap, HashSet};
use std::process::Command;

use super::{ordinal, text};
use crate::support::{Process, World, eventually, kubeconfig};

/// Some fields of each state.
pub(super) struct Watch<const FIELDS: usize> {
    process: Process,
    /// How many states only tell of what was there at the start.
    initial: usize,
}

impl<const FIELDS: usize> Watch<FIELDS> {
    pub(super) fn start(world: &World, kind: &str, fields: [&str; FIELDS]) -> Self {
        let initial = world.list(kind).len();
        let line =
            format!(r#"jsonpath={}{{"\n"}}"#, fields.map(|field| format!("{{{field}}}")).join("|"));
        let process =
            Process::start(Command::new("kubectl").env("KUBECONFIG", kubeconfig()).args([
                "get",
                kind,
                "-n",
                &world.namespace,
                "--watch",
                "-o",
                &line,
            ]));
        let watch = Self { process, initial };
        eventually("the watch to begin", || (watch.states().len() >= initial).then_some(()));
        watch
    }

    pub(super) fn states(&self) -> Vec<[String; FIELDS]> {
        let output = self.process.output();
        let lines = output.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
        lines
            .map(|line| line.split('|').map(str::to_owned).collect::<Vec<_>>().try_into().unwrap())
            .collect()
    }
}

/// The states of a namespace's pods.
pub(super) struct Trace(Watch<5>);

impl Trace {
    pub(super) fn start(world: &World) -> Self {
        let ready = r#".status.conditions[?(@.type=="Ready")].status"#;
        let fields = [
            ".metadata.name",
            ".metadata.uid",
            ".metadata.deletionTimestamp",
            ready,
            ".metadata.resourceVersion",
        ];
        Self(Watch::start(world, "Pod", fields))
    }

    fn catch_up(&self, world: &World) {
        let version = |text: &str| text.parse::<u64>().unwrap();
        let newest = world
            .list("Pod")
            .iter()
            .map(|pod| version(text(&pod["metadata"]["resourceVersion"])))
            .max();
        eventually("the watch to catch up", || {
            (self.0.states().iter().map(|[.., it]| version(it)).max() >= newest).then_some(())
        });
    }

    fn deleted_so_far(&self) -> Vec<usize> {
        let (mut pods, mut seen) = (self.0.states(), HashSet::new());
        pods.retain(|[_, uid, deleted, ..]| !deleted.is_empty() && seen.insert(uid.clone()));
        pods.iter().map(|[name, ..]| ordinal(name)).collect()
    }

    /// The ordinals of the pods that were deleted, in order.
    pub(super) fn deleted(&self, world: &World) -> Vec<usize> {
        self.catch_up(world);
        self.deleted_so_far()
    }

    /// Its patience starts anew with each pod.
    #[track_caller]
    pub(super) fn await_deletions(&self, total: usize) {
        for count in 1..=total {
            eventually(&format!("deletion {count}"), || {
                (self.deleted_so_far().len() >= count).then_some(())
            });
        }
    }

    /// The fewest pods that were ever Ready at once, not counting the one with this UID.
    pub(super) fn fewest_ready(&self, world: &World, but: &str) -> usize {
        self.catch_up(world);
        let (mut pods, mut counts) = (BTreeMap::new(), Vec::new());
        for [name, uid, deleted, ready, _] in self.0.states() {
            pods.insert(name, deleted.is_empty() && ready == "True" && uid != but);
            counts.push(pods.values().filter(|ready| **ready).count());
        }
        counts.into_iter().skip(self.0.initial - 1).min().unwrap()
    }
}
