//! `postRenderers`, `postRenderStrategy` and `commonMetadata`.

use crate::support::{World, assert_contains, yaml};

const VALUES: &str = "values: {hooks: {hook: {events: 'post-install,post-upgrade'}}, service: true,
    objects: {thing: {apiVersion: pawl.test/v1, kind: Gate, spec: {containers: [{image: 'a:1'}, {image: 'b:1'}]}}}}";

#[test]
fn patches_and_images_apply_in_order_and_a_change_in_them_upgrades() {
    let world = World::new();
    let target = "{group: '', version: v1, kind: ConfigMap, name: app, namespace: default, labelSelector: '!x', annotationSelector: '!x'}";
    let renderers = format!(
        "postRenderers:
- kustomize:
    patches:
    - patch: '{{apiVersion: v1, kind: ConfigMap, metadata: {{name: app}}, data: {{note: merged, extra: x}}}}'
    - patch: '{{apiVersion: v1, kind: Service, metadata: {{name: app}}, $patch: delete}}'
    images: [{{name: a, newName: c, newTag: '2'}}, {{name: b, digest: 'sha256:abc'}}]
- kustomize:
    patches: [{{target: {target}, patch: '[{{\"op\": \"move\", \"from\": \"/data/extra\", \"path\": \"/data/moved\"}}]'}}]"
    );
    world.release("app", VALUES);
    world.ready("app");
    world.change("app", &renderers);
    assert!(world.ready_at("app", 2).status()["observedPostRenderersDigest"].is_string());
    let data = &world.get("ConfigMap", "app")["data"];
    assert_eq!([&data["note"], &data["moved"]], ["merged", "x"]);
    assert_eq!(
        world.get("Gate", "thing")["spec"]["containers"],
        yaml("[{image: 'c:2'}, {image: 'b@sha256:abc'}]")
    );
    assert!(!world.exists("Service", "app"));

    world.change("app", "postRenderers: [{kustomize: {patches: [{patch: '{apiVersion: v1, kind: Pod, metadata: {name: typo}}'}]}}]");
    assert_contains(
        &world.unready("app", "UpgradeFailed"),
        &["spec.postRenderers[0].kustomize.patches[0]", "Pod/typo"],
    );
}

#[test]
fn common_metadata_reaches_hooks_unless_the_strategy_is_nohooks() {
    let world = World::new();
    world.release("app", VALUES);
    world.ready("app");
    for (revision, strategy, reaches_hook) in
        [(2, "combined", true), (3, "nohooks", false), (4, "separate", true)]
    {
        world.change("app", &format!("{{postRenderStrategy: {strategy}, commonMetadata: {{labels: {{l: {strategy}}}, annotations: {{a: b}}}}}}"));
        world.ready_at("app", revision);
        let metadata = |name| world.get("ConfigMap", name)["metadata"].clone();
        assert_eq!(
            [&metadata("app")["labels"]["l"], &metadata("app")["annotations"]["a"]],
            [strategy, "b"]
        );
        assert_eq!(metadata("hook")["labels"]["l"] == strategy, reaches_hook, "{strategy}");
    }
}

#[test]
fn a_patch_can_turn_a_hook_into_an_object() {
    let world = World::new();
    let patch = "{apiVersion: v1, kind: ConfigMap, metadata: {name: hook, annotations: {helm.sh/hook: null}}}";
    world.release(
        "app",
        &format!(
            "{{{VALUES}, postRenderers: [{{kustomize: {{patches: [{{patch: '{patch}'}}]}}}}]}}"
        ),
    );
    world.ready("app");
    assert_contains(&world.run("helm get manifest app").stdout(), &["name: hook"]);
}
