//! What the CRD refuses, and what the controller does without any pod.

use super::{KIND, manifest};
use crate::support::{World, assert_contains};

const A: &str = "{name: a, replicas: 1, resources: [{apiGroup: '', resource: events}]}";
const B: &str =
    "{name: b, replicas: 3, resources: [{apiGroup: coordination.k8s.io, resource: leases}]}";

#[test]
fn the_crd_refuses_what_could_lose_or_hide_data() {
    let world = World::with_flags(&["--controllers=source"]);
    let try_spec = |name: &str, spec: &str| {
        world.try_apply(&manifest(name, &format!("image: 'etcd:3.5', {spec}"))).err()
    };
    let with = |shard: &str, field: &str| shard.replacen("name:", &format!("{field}, name:"), 1);
    let store = "url: 's3://a/b', secretRef: {name: s}";
    assert_eq!(
        [try_spec("plain", ""), try_spec("split", &format!("shards: [{A}, {B}]"))],
        [None, None]
    );
    for (name, spec, expected) in [
        ("plain", format!("shards: [{A}]"), "cannot be added to or taken from"),
        ("split", String::new(), "cannot be added to or taken from"),
        ("split", format!("shards: [{A}]"), "cannot be added, removed or renamed"),
        (
            "split",
            format!("shards: [{A}, {B}, {}]", A.replace("a,", "c,").replace("events", "pods")),
            "added, removed or renamed",
        ),
        ("split", format!("shards: [{A}, {}]", B.replace("b,", "c,")), "added, removed or renamed"),
        (
            "split",
            format!("shards: [{}, {B}]", A.replace("events", "pods")),
            "resources are immutable",
        ),
        ("split", format!("shards: [{}, {B}]", A.replace("1", "3")), "replicas are immutable"),
        ("new", format!("shards: [{A}, {}]", A.replace("a,", "c,")), "in one shard only"),
        (
            "new",
            format!(
                "shards: [{}]",
                with(A, "storage: {type: EmptyDir, persistentVolume: {storageClassName: x}}")
            ),
            "no storage class",
        ),
        ("new", format!("shards: [{}]", A.replace("a,", "peer,")), "are reserved"),
        ("new", format!("shards: [{}]", A.replace("replicas: 1, ", "")), "replicas on each shard"),
        (
            "long",
            format!("shards: [{}]", A.replace("a,", &format!("{},", "a".repeat(48)))),
            "51 characters together",
        ),
        ("a.b", String::new(), "a DNS label"),
        ("new", "storage: {type: EmptyDir}".into(), "default shard cannot be on EmptyDir"),
        ("new", "replicas: 2".into(), "Unsupported value"),
        ("new", "tls: {mode: Secret}".into(), "needs serverSecretRef"),
        ("new", "managementType: Unmanaged, endpoints: ['https://a']".into(), "deploys nothing"),
        ("new", format!("backup: {{{store}}}, restoreFrom: {{{store}}}"), "must differ"),
        (
            "new",
            format!("restoreFrom: {{{store}, snapshotFile: a, revision: 1}}"),
            "restored whole",
        ),
        (
            "new",
            format!("restoreFrom: {{{store}, snapshotFile: a}}, shards: [{A}]"),
            "holds one etcd",
        ),
        ("new", format!("restoreFrom: {{{store}, snapshotFile: ../a}}"), "should match"),
        ("new", format!("backup: {{{}}}", store.replace("/b", "/../b")), "should match"),
        ("plain", "tls: {mode: Disabled}".into(), "tls.mode is immutable"),
        ("plain", "storage: {persistentVolume: {size: 1Gi}}".into(), "can only grow"),
    ] {
        assert_contains(&try_spec(name, &spec).unwrap_or_default(), &[expected]);
    }
    assert_eq!(try_spec("plain", "storage: {persistentVolume: {size: 1T}}"), None);
    assert_contains(&try_spec("plain", "").unwrap_or_default(), &["can only grow"]);
    let moved = with(
        A,
        "scheduling: {nodeSelector: {disk: fast}, tolerations: [{operator: Exists}]}, storage: {type: EmptyDir}",
    );
    assert_eq!(
        try_spec(
            "split",
            &format!(
                "replicas: 5, containerResources: {{limits: {{cpu: 2}}}}, shards: [{B}, {moved}]"
            )
        ),
        None
    );
}

#[test]
fn an_unmanaged_cluster_only_publishes_flags_and_warns_of_what_would_be_ignored() {
    let world = World::new();
    let shards = "{name: a, endpoints: ['https://c:1', 'https://d:1'], resources: [{apiGroup: '', resource: events}, {apiGroup: apps, resource: deployment}]}, \
                  {name: b, endpoints: ['https://e:1'], resources: [{apiGroup: example.com, resource: things}, {apiGroup: events.k8s.io, resource: events}]}";
    world.try_apply(&manifest("far", &format!("managementType: Unmanaged, endpoints: ['https://a:1', 'https://b:1'], shards: [{shards}]"))).unwrap();
    let etcd = world.until_object(KIND, "far", |it| it.is("Ready", "True"));
    assert_eq!(etcd.status()["etcdServers"], "https://a:1,https://b:1");
    assert_eq!(
        etcd.status()["etcdServersOverrides"],
        "/events#https://c:1;https://d:1,apps/deployment#https://c:1;https://d:1,example.com/things#https://e:1,events.k8s.io/events#https://e:1"
    );
    assert_eq!(etcd.verdict("Routed"), "False/ResourceIgnored");
    assert_contains(
        etcd.message("Routed"),
        &["ignore apps/deployment of shard a", "things of shard b: custom", "of the core group"],
    );
    assert!(world.list("HelmRelease").is_empty() && world.list("Secret").is_empty());
    assert_contains(&world.run("pawl etcd snapshot far").failure(), &["is Unmanaged"]);
}

#[test]
fn bad_input_is_named_and_a_name_in_use_is_refused() {
    let world = World::new();
    let refusal = |name: &str, spec: &str, reason: &str| {
        world
            .try_apply(&manifest(
                name,
                &format!("replicas: 1, scheduling: {{nodeSelector: {{no: where}}}}, {spec}")
                    .replace("no:", "nowhere:"),
            ))
            .unwrap();
        let etcd = world.until_object(KIND, name, |it| {
            it.is("Ready", "False") && it.condition("Ready")["reason"] == reason
        });
        etcd.message("Ready").to_owned()
    };
    let good = "image: 'etcd:3.5', agentImage: pawl";
    let backup = "backup: {url: 's3://a', secretRef: {name: keys}";
    for (spec, reason, expected) in [
        ("image: 'etcd:3.5'", "NoAgentImage", "--agent-image"),
        ("image: etcd, agentImage: pawl", "VersionRefused", "set spec.version"),
        ("image: 'etcd:3.4.16', agentImage: pawl", "VersionRefused", "3.5.10 or later"),
        (
            &format!("{good}, {backup}, fullSchedule: hourly}}"),
            "InvalidSchedule",
            "not a cron expression",
        ),
        (&format!("{good}, {backup}}}"), "SecretUnusable", "/keys does not exist"),
    ] {
        assert_contains(&refusal("main-a", spec, reason), &[expected]);
        assert!(!world.exists("HelmRelease", "main-a"));
    }
    world.release("main-b", "{}");
    assert_contains(
        &refusal("main", &format!("{good}, shards: [{B}]"), "NameInUse"),
        &["/main-b exists"],
    );
    assert!(!world.exists("HelmRelease", "main"));
}
