//! Changes that wait, and the approvals that release them.

use super::scenarios::{Scenario, commit, fetch, install, is_synced, rests, sync_two_claims};
use super::trial::Trial;
use crate::holds::window;

const RELEASE: &str = "HelmRelease";
const SECOND: &str = "{sh.helm.release.v1.app.v1: superseded, sh.helm.release.v1.app.v2: deployed}";

fn is_held(trial: &Trial) -> bool {
    let release = trial.world.read("app");
    release.is("Held", "True")
        && release.condition("Ready")["reason"] == release.condition("Held")["reason"]
}

fn approve(trial: &Trial, kind: &str, reason: &str) {
    let digest = trial.world.held_change(kind, "app", reason);
    trial.world.annotate(kind, "app", &format!("pawl.dev/approved-change: '{digest}'"));
}

fn upgrade(trial: &Trial) {
    trial.world.change("app", "values: {note: second}");
}

fn hold_an_upgrade(trial: &Trial) {
    install(trial, "{}");
    trial.world.annotate(RELEASE, "app", "pawl.dev/approval: required");
    upgrade(trial);
    trial.world.held_change(RELEASE, "app", "ApprovalRequired");
}

fn install_and_upgrade(trial: &Trial) {
    install(trial, "{}");
    upgrade(trial);
    trial.world.ready_at("app", 2);
}

fn roll_back(trial: &Trial) {
    trial.world.annotate(RELEASE, "app", "pawl.dev/rollback: '1 now'");
}

/// The approval comes together with other inputs than those that it is for.
pub(super) const HELD_CHANGE: Scenario = Scenario {
    name: "held change",
    prepare: hold_an_upgrade,
    act: |trial| {
        let approval = format!(
            "pawl.dev/approved-change: '{}'",
            trial.world.held_change(RELEASE, "app", "ApprovalRequired")
        );
        trial.world.patch(
            RELEASE,
            "app",
            &format!(
                "{{metadata: {{annotations: {{{approval}}}}}, spec: {{values: {{note: third}}}}}}"
            ),
        );
    },
    is_over: is_held,
    ends_with: &[
        ("/ConfigMap/app/note", "first"),
        ("/HelmRelease/app/Ready", "Unknown/ApprovalRequired"),
    ],
};

pub(super) const APPROVED_CHANGE: Scenario = Scenario {
    name: "approved change",
    prepare: hold_an_upgrade,
    act: |trial| approve(trial, RELEASE, "ApprovalRequired"),
    is_over: rests,
    ends_with: &[("/Secret", SECOND), ("/HelmRelease/app/Held", "null")],
};

pub(super) const IN_WINDOW: Scenario = Scenario {
    name: "window",
    prepare: |trial| {
        install(trial, "{}");
        trial.world.annotate(RELEASE, "app", &format!("pawl.dev/window: '{}'", window(600, 660)));
        upgrade(trial);
        trial.world.held_change(RELEASE, "app", "OutsideWindow");
    },
    act: |trial| {
        trial.world.annotate(RELEASE, "app", &format!("pawl.dev/window: '{}'", window(-60, 60)))
    },
    is_over: rests,
    ends_with: &[("/Secret", SECOND), ("/HelmRelease/app/Held", "null")],
};

pub(super) const APPROVED_SYNC: Scenario = Scenario {
    name: "approved sync",
    prepare: |trial| {
        sync_two_claims(trial);
        trial.world.annotate("Kustomization", "app", "pawl.dev/approval: required");
        commit(trial, &[("new", "second")]);
        fetch(trial);
        trial.world.held_change("Kustomization", "app", "ApprovalRequired");
    },
    act: |trial| approve(trial, "Kustomization", "ApprovalRequired"),
    is_over: is_synced,
    ends_with: &[("/ConfigMap", "{new: {note: second}}"), ("/Kustomization/app/Held", "null")],
};

pub(super) const BY_HAND: Scenario = Scenario {
    name: "by hand",
    prepare: install_and_upgrade,
    act: roll_back,
    is_over: is_held,
    ends_with: &[
        ("/ConfigMap/app/note", "first"),
        ("/created", "{secrets/sh.helm.release.v1.app.v3: 1}"),
        ("/HelmRelease/app/Held", "True/RolledBack"),
    ],
};

pub(super) const APPROVED_AFTER_ROLLBACK: Scenario = Scenario {
    name: "approved after a rollback",
    prepare: |trial| {
        install_and_upgrade(trial);
        roll_back(trial);
        trial.world.held_change(RELEASE, "app", "RolledBack");
    },
    act: |trial| approve(trial, RELEASE, "RolledBack"),
    is_over: rests,
    ends_with: &[
        ("/ConfigMap/app/note", "second"),
        ("/created", "{secrets/sh.helm.release.v1.app.v4: 1}"),
    ],
};
