//! `pawl.dev/depends-on`.

use super::{KIND, Site, map};
use crate::deleting::with;
use crate::support::{World, assert_contains, gate};

impl Site {
    fn sync_after(&self, name: &str, list: &str) {
        self.apply(&with(
            &self.kustomization(name, "{}"),
            &format!("metadata: {{annotations: {{pawl.dev/depends-on: '{list}'}}}}"),
        ));
    }
}

impl World {
    #[track_caller]
    fn blocked(&self, kind: &str, name: &str, words: &str) {
        self.until_object(kind, name, |it| {
            it.is("Ready", "False") && it.message("Ready").contains(words)
        });
    }
}

#[test]
fn any_kind_with_a_ready_condition_can_be_waited_for_and_a_cycle_is_named() {
    let site = Site::new(&[("app/a.yaml", &map("a", "one")), ("base/b.yaml", &map("b", "one"))]);
    site.sync_after("app", "HelmRelease/db, gate.pawl.test/door");
    site.blocked(KIND, "app", "/db' does not exist");
    site.annotated_release("db", "pawl.dev/depends-on: Kustomization/base", "{}");
    site.sync("base", "dependsOn: [{name: app}]");
    let cycle = format!(
        "Kustomization/{0}/app -> HelmRelease/{0}/db -> Kustomization/{0}/base -> Kustomization/{0}/app",
        site.namespace
    );
    site.blocked(KIND, "app", &cycle);

    site.sync("base", "{}");
    site.ready("db");
    site.apply(&with(&gate(false), "metadata: {name: door}"));
    site.blocked(KIND, "app", "/door' is not ready");
    assert!(!site.exists("ConfigMap", "a"));
    site.patch("Gate", "door", &gate(true));
    site.synced("app");

    site.sync_after("app", "just-a-name");
    site.blocked(KIND, "app", "\"just-a-name\" is not KIND/NAME");
    site.sync_after("app", "Unheard/of");
    site.blocked(KIND, "app", "a kind that the cluster lacks");
}

#[test]
fn a_tenant_learns_nothing_of_objects_that_it_may_not_read() {
    let world = World::with_flags(&["--no-cross-namespace-refs"]);
    world.annotated_release("far", "pawl.dev/depends-on: Secret/kube-system/anything", "{}");
    assert_contains(&world.unready("far", "AccessDenied"), &["cross-namespace references are off"]);
    world.annotated_release(
        "near",
        "pawl.dev/depends-on: Secret/anything",
        "serviceAccountName: nobody",
    );
    world.blocked("HelmRelease", "near", "forbidden");
}
