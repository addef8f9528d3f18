//! What is disturbed.

use serde_json::json;

use super::holds;
use super::trial::Trial;
use crate::deleting::{CLAIM, claim};
use crate::support::Resource;

pub(super) struct Scenario {
    pub(super) name: &'static str,
    pub(super) prepare: fn(&Trial),
    /// Sets it off, and waits for nothing.
    pub(super) act: fn(&Trial),
    pub(super) is_over: fn(&Trial) -> bool,
    /// Parts of the undisturbed outcome, as YAML by JSON pointer.
    pub(super) ends_with: &'static [(&'static str, &'static str)],
}

pub(super) const ALL: [&Scenario; 18] = [
    &INSTALL,
    &UPGRADE,
    &ROLLBACK,
    &CLEANUP,
    &RETRY,
    &REINSTALL,
    &UNINSTALL,
    &SYNC,
    &HELD_PRUNE,
    &APPROVED_PRUNE,
    &HELD_UPGRADE,
    &HELD_RENAME,
    &holds::HELD_CHANGE,
    &holds::APPROVED_CHANGE,
    &holds::IN_WINDOW,
    &holds::APPROVED_SYNC,
    &holds::BY_HAND,
    &holds::APPROVED_AFTER_ROLLBACK,
];

const MAP: &str = "{apiVersion: v1, kind: ConfigMap}";
/// The API server refuses it, after the ConfigMaps have been applied.
const BAD_SERVICE: &str = "{apiVersion: v1, kind: Service, spec: {clusterIP: bad}}";

pub(super) fn rests(trial: &Trial) -> bool {
    let release = trial.world.read("app");
    (release.is("Ready", "True") || release.is("Stalled", "True"))
        && release.condition("Reconciling").is_null()
}

pub(super) fn install(trial: &Trial, spec: &str) {
    trial.world.release("app", spec);
    trial.world.ready("app");
}

/// With a hook, an upgrade goes ahead although its dry run fails.
fn upgrade_badly(trial: &Trial) {
    let hooks = "{check: {events: pre-upgrade}}";
    let objects = format!("{{added: {MAP}, bad: {BAD_SERVICE}}}");
    trial
        .world
        .change("app", &format!("values: {{note: second, hooks: {hooks}, objects: {objects}}}"));
}

const INSTALL: Scenario = Scenario {
    name: "install",
    prepare: |_| {},
    act: |trial| {
        let hooks = "{first: {events: pre-install, job: succeed, delete: hook-succeeded}, \
                      last: {events: post-install, job: succeed}, probe: {events: test, job: succeed}}";
        trial.world.release(
            "app",
            &format!("{{test: {{enable: true}}, values: {{service: true, hooks: {hooks}}}}}"),
        );
    },
    is_over: rests,
    ends_with: &[
        ("/Secret", "{sh.helm.release.v1.app.v1: deployed}"),
        ("/Job", "{last: exists, probe: exists}"),
        ("/created/jobs~1first", "1"),
        ("/HelmRelease/app/Ready", "True/TestSucceeded"),
    ],
};

const UPGRADE: Scenario = Scenario {
    name: "upgrade",
    prepare: |trial| {
        let hooks = "{migrate: {events: 'pre-install,pre-upgrade', job: succeed}}";
        let remedy = "{remediation: {remediateLastFailure: true}}";
        install(
            trial,
            &format!(
                "{{maxHistory: 2, upgrade: {remedy}, values: {{hooks: {hooks}, objects: {{old: {MAP}}}}}}}"
            ),
        );
        trial.world.change("app", "values: {note: second}");
        trial.world.ready_at("app", 2);
    },
    act: |trial| {
        trial
            .world
            .change("app", &format!("values: {{note: third, objects: {{old: null, new: {MAP}}}}}"))
    },
    is_over: rests,
    ends_with: &[
        ("/Secret", "{sh.helm.release.v1.app.v2: superseded, sh.helm.release.v1.app.v3: deployed}"),
        ("/created", "{configmaps/new: 1, jobs/migrate: 1, secrets/sh.helm.release.v1.app.v3: 1}"),
        ("/ConfigMap/app/note", "third"),
        ("/ConfigMap/old", "null"),
    ],
};

const ROLLBACK: Scenario = Scenario {
    name: "rollback",
    prepare: |trial| {
        let hooks = "{undo: {events: post-rollback, job: succeed}}";
        install(
            trial,
            &format!(
                "{{upgrade: {{remediation: {{remediateLastFailure: true}}}}, values: {{hooks: {hooks}}}}}"
            ),
        );
    },
    act: upgrade_badly,
    is_over: rests,
    ends_with: &[
        ("/HelmRelease/app/Ready", "False/RollbackSucceeded"),
        ("/HelmRelease/app/upgradeFailures", "1"),
        ("/created/jobs~1undo", "1"),
        ("/ConfigMap/app/note", "first"),
        ("/ConfigMap/added", "null"),
    ],
};

const CLEANUP: Scenario = Scenario {
    name: "cleanup",
    prepare: |trial| install(trial, "upgrade: {cleanupOnFail: true}"),
    act: upgrade_badly,
    is_over: rests,
    ends_with: &[
        ("/Secret", "{sh.helm.release.v1.app.v1: deployed, sh.helm.release.v1.app.v2: failed}"),
        ("/created/configmaps~1added", "1"),
        ("/ConfigMap/app/note", "second"),
        ("/ConfigMap/added", "null"),
    ],
};

const RETRY: Scenario = Scenario {
    name: "retry",
    prepare: |_| {},
    act: |trial| {
        let service = BAD_SERVICE.replace("bad", "'{{ ternary `bad` `None` .Release.IsInstall }}'");
        let values = format!(
            "{{hooks: {{seed: {{events: post-install, job: succeed}}}}, objects: {{flaky: {service}}}}}"
        );
        let strategy = "{name: RetryOnFailure, retryInterval: 1s}";
        trial
            .world
            .release("app", &format!("{{install: {{strategy: {strategy}}}, values: {values}}}"));
    },
    is_over: rests,
    ends_with: &[
        ("/Secret", "{sh.helm.release.v1.app.v1: failed, sh.helm.release.v1.app.v2: deployed}"),
        ("/created/jobs~1seed", "1"),
        ("/created/configmaps~1app", "1"),
    ],
};

const REINSTALL: Scenario = Scenario {
    name: "remediation",
    prepare: |_| {},
    act: |trial| {
        let values = format!("{{objects: {{bad: {BAD_SERVICE}}}}}");
        trial.world.release(
            "app",
            &format!("{{install: {{remediation: {{retries: 1}}}}, values: {values}}}"),
        );
    },
    is_over: rests,
    ends_with: &[
        ("/Secret", "{sh.helm.release.v1.app.v1: failed}"),
        ("/created/configmaps~1app", "2"),
        ("/HelmRelease/app/installFailures", "2"),
    ],
};

const UNINSTALL: Scenario = Scenario {
    name: "uninstall",
    prepare: |trial| {
        let hooks = "{drain: {events: pre-delete, job: succeed, delete: hook-succeeded}, \
                      tidy: {events: post-delete, job: succeed}}";
        install(trial, &format!("values: {{service: true, hooks: {hooks}}}"));
    },
    act: |trial| trial.world.delete("HelmRelease", "app"),
    is_over: |trial| {
        ["HelmRelease", "HelmChart"].iter().all(|kind| trial.world.list(kind).is_empty())
    },
    ends_with: &[("", "{hasty: 0, created: {jobs/drain: 1, jobs/tidy: 1}, Job: {tidy: exists}}")],
};

pub(super) fn commit(trial: &Trial, maps: &[(&str, &str)]) {
    let map = |(name, note): &(&str, &str)| {
        format!(
            "---\n{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, data: {{note: {note}}}}}\n"
        )
    };
    trial.git.commit(&[("maps.yaml", &maps.iter().map(map).collect::<String>())]);
}

pub(super) fn is_synced(trial: &Trial) -> bool {
    let sync = Resource(trial.world.get("Kustomization", "app"));
    sync.is("Ready", "True")
        && sync.status()["lastAppliedRevision"]
            == format!("master@sha1:{}", trial.git.run("rev-parse HEAD"))
}

fn start_syncing(trial: &Trial, waits: bool) {
    let source = json!({ "kind": "GitRepository", "name": "app" });
    for (group, kind, mut spec) in [
        ("source", "GitRepository", json!({ "url": trial.git.url })),
        (
            "kustomize",
            "Kustomization",
            json!({ "sourceRef": source, "prune": true, "wait": waits, "targetNamespace": trial.world.namespace }),
        ),
    ] {
        spec["interval"] = "1h".into();
        let version = format!("{group}.toolkit.fluxcd.io/v1");
        let object = json!({ "apiVersion": version, "kind": kind, "metadata": { "name": "app" }, "spec": spec });
        trial.world.try_apply(&object).unwrap();
    }
    trial.world.until_object("Kustomization", "app", |it| it.is("Ready", "True"));
}

pub(super) fn fetch(trial: &Trial) {
    let request = "metadata: {annotations: {reconcile.fluxcd.io/requestedAt: now}}";
    trial.world.patch("GitRepository", "app", request);
}

const SYNC: Scenario = Scenario {
    name: "sync",
    prepare: |trial| {
        commit(trial, &[("changed", "first"), ("gone-1", "first"), ("gone-2", "first")]);
        start_syncing(trial, true);
    },
    act: |trial| {
        commit(trial, &[("changed", "second"), ("new-1", "second"), ("new-2", "second")]);
        fetch(trial);
    },
    is_over: is_synced,
    ends_with: &[(
        "/ConfigMap",
        "{changed: {note: second}, new-1: {note: second}, new-2: {note: second}}",
    )],
};

pub(super) fn sync_two_claims(trial: &Trial) {
    trial.git.commit(&[("claims.yaml", &[claim("one"), claim("two")].join("\n---\n"))]);
    commit(trial, &[("gone", "first")]);
    start_syncing(trial, false);
}

fn drop_all(trial: &Trial) {
    trial.git.run("rm -q claims.yaml");
    commit(trial, &[("new", "second")]);
    fetch(trial);
}

const HELD_PRUNE: Scenario = Scenario {
    name: "held prune",
    prepare: sync_two_claims,
    act: drop_all,
    is_over: is_synced,
    ends_with: &[
        ("/PersistentVolumeClaim", "{one: exists, two: exists}"),
        ("/ConfigMap", "{new: {note: second}}"),
        ("/Kustomization/app/Held", "True/DataWouldBeDeleted"),
    ],
};

/// One approval covers both claims, even if only one had gone when the fault struck.
const APPROVED_PRUNE: Scenario = Scenario {
    name: "approved prune",
    prepare: |trial| {
        sync_two_claims(trial);
        drop_all(trial);
        trial.world.held("Kustomization", "app", "DataWouldBeDeleted");
    },
    act: |trial| {
        let held = trial.world.held("Kustomization", "app", "DataWouldBeDeleted");
        let digest = held.rsplit(' ').next().unwrap().trim_end_matches(')');
        let approval = format!("metadata: {{annotations: {{pawl.dev/approved: '{digest}'}}}}");
        trial.world.patch("Kustomization", "app", &approval);
    },
    is_over: |trial| {
        let sync = Resource(trial.world.get("Kustomization", "app"));
        sync.condition("Held").is_null() && trial.world.list("PersistentVolumeClaim").is_empty()
    },
    ends_with: &[("/PersistentVolumeClaim", "null"), ("/Kustomization/app/Held", "null")],
};

fn install_two_claims(trial: &Trial) {
    let values = format!("{{objects: {{one: {CLAIM}, two: {CLAIM}, old: {MAP}}}}}");
    let eager = "{disableWait: true}";
    install(trial, &format!("{{install: {eager}, upgrade: {eager}, values: {values}}}"));
}

const HELD_UPGRADE: Scenario = Scenario {
    name: "held upgrade",
    prepare: install_two_claims,
    act: |trial| trial.world.change("app", "values: {objects: {two: null, old: null}}"),
    is_over: rests,
    ends_with: &[
        ("/PersistentVolumeClaim", "{one: exists, two: exists}"),
        ("/ConfigMap/old", "null"),
        ("/HelmRelease/app/Held", "True/DataWouldBeDeleted"),
    ],
};

const HELD_RENAME: Scenario = Scenario {
    name: "held rename",
    prepare: install_two_claims,
    act: |trial| trial.world.change("app", "{releaseName: other, values: {objects: {two: null}}}"),
    is_over: rests,
    ends_with: &[
        ("/PersistentVolumeClaim", "{one: exists, two: exists}"),
        ("/Secret", "{sh.helm.release.v1.other.v1: deployed}"),
        ("/created/persistentvolumeclaims~1one", "null"),
        ("/HelmRelease/app/Held", "True/DataWouldBeDeleted"),
    ],
};
