//! What the actions of a release delete, and releases that get in each other's way.

use super::{CLAIM, DATA, MAP, PVC, claim, having, with};
use crate::support::{Repository, World, assert_contains, eventually, gate, versions};

const KIND: &str = "HelmRelease";

/// With the release `app`, which has the claim `data`, whose UID is returned.
fn with_claim(spec: &str) -> (World, String) {
    let world = World::new();
    world.release("app", &with(&having(&format!("data: {CLAIM}, old: {MAP}")), spec));
    world.ready("app");
    let uid = world.living(PVC, "data");
    (world, uid)
}

/// An upgrade that adds the claim `new` and then fails.
fn upgrade_badly(world: &World) {
    world.forbid("services");
    world.change("app", &format!("values: {{service: true, objects: {{new: {CLAIM}}}}}"));
}

#[test]
fn a_claim_that_an_upgrade_drops_is_held_through_later_upgrades() {
    let (world, uid) = with_claim("maxHistory: 2");
    world.change("app", "values: {objects: null}");
    assert_contains(
        world.ready_at("app", 2).message("Ready"),
        &["Held (DataWouldBeDeleted)", "pawl approve hr app"],
    );
    assert!(!world.exists("ConfigMap", "old"));
    for revision in 3..6 {
        world.change("app", &format!("values: {{note: '{revision}'}}"));
        assert_eq!(world.ready_at("app", revision).verdict("Held"), "True/DataWouldBeDeleted");
    }
    assert_contains(&world.run("pawl status hr app").stdout(), &["Held:", "/data is stored data"]);
    assert_eq!(world.living(PVC, "data"), uid);
    world.run("pawl approve hr app -y").stdout();
    world.await_gone(PVC, "data");
    assert_eq!(world.history("app"), "4 superseded, 5 deployed");
}

#[test]
fn undoing_a_failed_upgrade_removes_the_claim_that_it_made_and_holds_an_older_one() {
    let remediation = |strategy| {
        format!("upgrade: {{remediation: {{remediateLastFailure: true, strategy: {strategy}}}}}")
    };
    for spec in [
        remediation("rollback"),
        "upgrade: {cleanupOnFail: true}".to_owned(),
        remediation("uninstall"),
    ] {
        let (world, uid) = with_claim(&spec);
        upgrade_badly(&world);
        if spec.contains("uninstall") {
            // The install that follows adopts the claim again.
            assert_contains(&world.event("app", DATA), &["/data is stored data"]);
        }
        let stalled = world.stalled("app");
        assert_eq!(world.living(PVC, "data"), uid, "{spec}");
        if !spec.contains("uninstall") {
            assert!(stalled.condition("Held").is_null(), "{spec}");
            world.await_gone(PVC, "new");
        }
    }
}

#[test]
fn a_rollback_holds_a_claim_that_an_earlier_failed_attempt_made() {
    let (world, _) = with_claim("{}");
    upgrade_badly(&world);
    world.stalled("app");
    let uid = world.living(PVC, "new");
    world.change("app", "upgrade: {remediation: {remediateLastFailure: true}}");
    assert_contains(&world.held(KIND, "app", DATA), &["/new is stored data"]);
    assert_eq!(world.living(PVC, "new"), uid);
}

#[test]
fn a_failed_install_takes_its_own_claim_along_and_spares_one_that_was_there() {
    for install in ["{remediation: {remediateLastFailure: true}}", "{}"] {
        let world = World::new();
        world.apply(&claim("before"));
        let uid = world.living(PVC, "before");
        world.forbid("services");
        let failing = format!("{{install: {install}, values: {{service: true}}}}");
        world.release("app", &with(&having(&format!("before: {CLAIM}, made: {CLAIM}")), &failing));
        assert!(world.stalled("app").condition("Held").is_null());
        world.delete(KIND, "app");
        world.await_gone(KIND, "app");
        world.await_gone(PVC, "made");
        assert_eq!(world.living(PVC, "before"), uid);
    }
}

#[test]
fn a_hook_may_delete_its_own_claim_but_not_one_that_was_a_part_of_the_release() {
    let hook = with(CLAIM, "metadata: {annotations: {helm.sh/hook: 'pre-install,pre-upgrade'}}");
    let (world, uid) = with_claim(&format!("values: {{objects: {{scratch: {hook}}}}}"));
    let scratch = world.living(PVC, "scratch");
    world.change("app", &format!("values: {{objects: {{data: {hook}}}}}"));
    world.ready_at("app", 2);
    assert_ne!(world.living(PVC, "scratch"), scratch);
    assert_eq!(world.living(PVC, "data"), uid);
}

#[test]
fn a_crd_that_leaves_the_templates_is_held_unless_it_is_now_in_the_crds_folder() {
    for is_in_folder in [false, true] {
        let world = World::new();
        let (name, crd) = world.crd();
        world.release("app", &having(&format!("crd: {crd}")));
        world.ready("app");
        world.kubectl_apply(&format!(
            "{{apiVersion: {}.test/v1, kind: Db, metadata: {{name: prod}}}}",
            world.namespace
        ));
        world.repository.publish_edited("objects", "2.0.0", |chart| {
            Repository::replace_in(
                &chart.join("templates/objects.yaml"),
                ".Values.objects",
                "dict",
            );
            std::fs::create_dir(chart.join("crds")).unwrap();
            std::fs::write(chart.join("crds/db.yaml"), if is_in_folder { &crd } else { "" })
                .unwrap();
        });
        world.refresh_index();
        assert_eq!(world.ready_at("app", 2).is("Held", "True"), !is_in_folder);
        world.living("CustomResourceDefinition", &name);
    }
}

#[test]
fn a_new_name_or_namespace_must_pass_a_dry_run_before_the_old_release_is_touched() {
    let (world, uid) = with_claim("{}");
    let invalid = "{apiVersion: v1, kind: Service, spec: {clusterIP: bad}}";
    for (change, cause) in [
        ("targetNamespace: nowhere".to_owned(), "\"nowhere\" not found"),
        (
            "{targetNamespace: null, storageNamespace: nowhere}".to_owned(),
            "cannot store the release",
        ),
        (
            "{storageNamespace: null, releaseName: new, values: {broken: true}}".to_owned(),
            ".Values.missing",
        ),
        (format!("values: {{broken: false, objects: {{bad: {invalid}}}}}"), "clusterIP"),
        (
            "values: {objects: {bad: null, data: {spec: {storageClassName: other}}}}".to_owned(),
            "immutable",
        ),
    ] {
        world.change("app", &change);
        assert_contains(&world.unready("app", "InstallFailed"), &["stays as it is", cause]);
        assert_eq!(world.history("app"), "1 deployed");
    }
    let shared = world.living("ConfigMap", "old");
    world.change("app", &format!("values: {{objects: {{data: {CLAIM}}}}}"));
    assert!(world.ready("app").condition("Held").is_null());
    assert_eq!([world.history("app"), world.history("new")], ["", "1 deployed"]);
    assert_eq!([world.living(PVC, "data"), world.living("ConfigMap", "old")], [uid, shared]);
    assert!(!world.exists("ConfigMap", "app"));
}

#[test]
fn a_claim_that_the_renamed_release_lacks_is_held_while_that_one_runs() {
    let (world, uid) = with_claim("{}");
    world.change("app", "{suspend: true, releaseName: new, values: {objects: {data: null}}}");
    let diff = world.run("pawl diff hr app").out;
    assert!(diff.contains("-  name: data") && !diff.contains("-  name: old"), "{diff}");
    world.change("app", "suspend: false");
    assert_eq!(world.ready("app").verdict("Held"), "True/DataWouldBeDeleted");
    assert_eq!([world.history("new"), world.living(PVC, "data")], ["1 deployed".to_owned(), uid]);
    world.run("pawl approve hr app -y").stdout();
    world.await_gone(PVC, "data");
}

#[test]
fn the_later_helm_release_of_one_release_is_refused_until_the_first_is_deleted() {
    let world = World::new();
    world.release("old", "{}");
    world.ready("old");
    world.release("first", "releaseName: app");
    world.ready("first");
    // Being the older object is no title to a release that another has.
    world.change("old", "{releaseName: app, values: {note: old}}");
    world.release("later", "{releaseName: app, values: {note: later}}");
    for name in ["old", "later"] {
        assert_contains(
            &world.unready(name, "ReleaseConflict"),
            &["belongs to HelmRelease", "/first;"],
        );
    }
    world.delete(KIND, "old");
    world.await_gone(KIND, "old");
    assert_eq!([world.history("app"), world.note("app")], ["1 deployed", "first"]);
    world.delete(KIND, "first");
    world.ready_at("later", 2);
    assert_eq!(world.note("app"), "later");
}

#[test]
fn an_object_of_two_releases_is_reported_to_both_and_goes_when_neither_wants_it() {
    let (world, uid) = with_claim("{}");
    let both = having(&format!("data: {CLAIM}, old: {MAP}"));
    world.release("copy", &both);
    world.ready("copy");
    for name in ["app", "copy"] {
        assert_contains(
            &world.event(name, "ObjectShared"),
            &["/copy takes over from", "/data", "/old"],
        );
    }
    world.change("copy", "values: {objects: {old: null}}");
    world.ready_at("copy", 2);
    world.delete(KIND, "copy");
    world.await_gone(KIND, "copy");
    assert!(world.living(PVC, "data") == uid && world.exists("ConfigMap", "old"));
    world.delete(KIND, "app");
    world.await_gone(PVC, "data");
    world.await_gone("ConfigMap", "old");
}

#[test]
fn a_rollback_that_keeps_failing_ends_in_stalled() {
    let world = World::new();
    let spec = format!(
        "{{timeout: 1s, install: {{disableWait: true}}, upgrade: {{remediation: {{retries: 2}}}}, values: {{objects: {{door: {}}}}}}}",
        gate(false)
    );
    world.release("app", &spec);
    world.ready("app");
    world.change("app", "values: {note: second}");
    assert_contains(world.stalled("app").message("Stalled"), &["and then to roll back"]);
    assert_eq!(world.history("app"), "1 deployed, 2 failed, 3 failed, 4 failed");
}

#[test]
fn a_rollback_or_an_uninstall_by_helm_is_noticed_at_once() {
    let world = World::new();
    world.release("app", "{}");
    world.ready("app");
    world.change("app", "values: {note: second}");
    world.ready_at("app", 2);
    world.run(&versions::overwriting("helm rollback app 1")).stdout();
    world.ready_at("app", 4);
    assert_eq!(world.note("app"), "second");
    world.run("helm uninstall app").stdout();
    eventually("a new install", || (world.history("app") == "1 deployed").then_some(()));
    assert_eq!(world.note("app"), "second");
}

#[test]
fn an_upgrade_that_must_recreate_the_owner_of_a_claim_waits_as_a_whole() {
    let world = World::new();
    let spec = |note: &str| {
        let frozen = with(MAP, &format!("{{immutable: true, data: {{note: {note}}}}}"));
        with(&having(&format!("db: {frozen}")), &format!("values: {{note: {note}}}"))
    };
    world.annotated_release("app", "pawl.dev/recreate: enabled", &spec("one"));
    world.ready("app");
    world.make_owned_by("ConfigMap", "db", &claim("data"));
    world.change("app", &spec("two"));
    world.until("app", |it| it.verdict("Ready") == "Unknown/DataWouldBeDeleted");
    assert_eq!([world.history("app"), world.note("app")], ["1 deployed", "one"]);
    world.run("pawl approve hr app -y").stdout();
    assert_eq!([world.note("db"), world.note("app")], ["two", "two"]);
}
