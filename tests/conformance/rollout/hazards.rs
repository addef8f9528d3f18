//! What could make pawl delete a member too soon: stale facts, OrderedReady, and a drain that is called off.

use serde_json::json;

use super::etcd::{Etcd, Login};
use super::trace::{Trace, Watch};
use super::{KIND, is_ready, text};
use crate::support::eventually;

#[test]
fn a_member_that_goes_while_another_is_slow_to_answer_is_noticed() {
    let Some(etcd) = Etcd::install("3.5", 3, Login::Plain) else { return };
    etcd.lead_from(1);
    etcd.controller.kill();
    etcd.patch("StatefulSet", "db", "spec: {template: {metadata: {annotations: {note: second}}}}");
    etcd.until_object("StatefulSet", "db", |it| {
        it.status()["observedGeneration"] == it.0["metadata"]["generation"]
    });
    // The last question that pawl puts to a member.
    let lists_given = || {
        let page = etcd.download(&format!("http://{}:2381/metrics", etcd.gateway.host(0))).1;
        let series = r#"grpc_server_handled_total{grpc_code="OK",grpc_method="MemberList""#;
        String::from_utf8(page)
            .unwrap()
            .lines()
            .find(|it| it.starts_with(series))
            .map(str::to_owned)
    };
    let (trace, before) = (Trace::start(&etcd), lists_given());

    etcd.signal_container("db-2", "STOP");
    etcd.controller.restart();
    eventually("member 0 to say that it is well", || (lists_given() != before).then_some(()));
    etcd.delete("Pod", "db-0");
    etcd.signal_container("db-2", "CONT");
    trace.await_deletions(2);
    assert_eq!(trace.deleted(&etcd)[..2], [0, 2]);
    assert_eq!(trace.fewest_ready(&etcd, ""), 2);
}

#[test]
fn ordered_members_with_bitnamis_conventions_drain_and_one_that_drains_outlives_the_policy() {
    let values = json!({ "bitnami": true, "sidecar": true, "podManagementPolicy": "OrderedReady" });
    let Some(etcd) = Etcd::install_with("3.5", 3, Login::Password, values) else { return };
    let govern = |seconds: u32| {
        let hook = "markUnhealthy: {port: 3080, path: /cgi-bin/unhealthy}";
        let drain = format!("drain: {{gracefulShutdownDeleteDelaySeconds: {seconds}, {hook}}}");
        etcd.govern("StatefulSet", "db", &format!("{{etcd: {{}}, {drain}}}"));
        etcd.policy_says("db", "True/UpToDate", "");
    };
    govern(1);
    etcd.lead_from(2);
    // Had member 1 gone first, as it otherwise does, it would never have come back.
    etcd.run("kubectl exec db-0 -c sidecar -- rm /tmp/healthy").stdout();
    etcd.until_object("Pod", "db-0", |pod| !is_ready(&pod.0));
    let fields =
        [".metadata.deletionTimestamp", r".metadata.annotations.pawl\.dev/drain-started-at"];
    let pods = Watch::start(&etcd, "Pod", fields);
    let deleted = etcd.observe(None, |trace| {
        etcd.set("note: second");
        trace.await_deletions(3);
        etcd.await_note("second");
    });
    assert_eq!(deleted, [0, 1, 2]);
    assert!(
        pods.states().iter().all(|[deleted, drained]| deleted.is_empty() || !drained.is_empty())
    );

    // With the chart's own OnDelete, only pawl could delete a pod.
    govern(3600);
    let trace = Trace::start(&etcd);
    etcd.set("note: third, updateStrategy: {type: OnDelete}");
    let policy = etcd.policy_says("db", "Unknown/Progressing", "drains until");
    let mut members = policy.status()["members"].as_array().unwrap().iter();
    let draining = members.find(|it| text(&it["message"]).contains("drains until")).unwrap();
    assert_eq!([&draining["role"], &draining["state"]], ["Follower", "Healthy"]);
    etcd.delete(KIND, "db");
    etcd.await_gone(KIND, "db");
    assert_eq!(trace.deleted(&etcd), [0; 0]);
    let pod = etcd.get("Pod", text(&draining["name"]));
    assert!(pod["metadata"]["labels"]["pawl.dev/draining"].is_null());
}
