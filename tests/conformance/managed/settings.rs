//! The settings that shape the pods and their certificates.

use base64::Engine;
use serde_json::json;

use super::{BASE64, KIND, Managed, manifest};
use crate::support::node::PAWL_IMAGE;
use crate::support::{World, assert_contains, eventually, yaml};

#[test]
fn priority_a_network_policy_and_the_clusters_domain_reach_the_objects() {
    let world = World::with_flags(&["--agent-image=none", "--cluster-domain=k8s.example"]);
    let declare = |spec: &str| {
        let spec = format!("image: 'etcd:3.5.16', replicas: 1, priorityClassName: absent, {spec}");
        world.try_apply(&manifest("main", &spec)).unwrap();
    };
    declare("networkPolicy: {clients: [{podSelector: {matchLabels: {app: api}}}]}");
    let policy = eventually("the policy", || world.find("NetworkPolicy", "main"));
    let members =
        "{matchLabels: {pawl.dev/etcd-cluster: main, pawl.dev/etcd-shard: default}}".to_owned();
    let port = |port: u16| json!({ "port": port, "protocol": "TCP" });
    assert_eq!(policy["spec"]["podSelector"], yaml(&members));
    assert_eq!(
        policy["spec"]["ingress"],
        json!([
            { "ports": [port(2379), port(2380)], "from": [{ "podSelector": yaml(&members) }] },
            { "ports": [port(2379)], "from": [yaml("podSelector: {matchLabels: {app: api}}")] },
            { "ports": [port(2381)] },
        ])
    );
    let set = eventually("the StatefulSet", || world.find("StatefulSet", "main"));
    assert_eq!(set["spec"]["template"]["spec"]["priorityClassName"], "absent");

    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("tls.crt");
    let pem = world.get("Secret", "main-server")["data"]["tls.crt"].take();
    std::fs::write(&file, BASE64.decode(pem.as_str().unwrap()).unwrap()).unwrap();
    let host = format!("main-client.{}.svc.k8s.example", world.namespace);
    let checked = std::process::Command::new("openssl")
        .args(["x509", "-noout", "-checkhost", &host, "-in"])
        .arg(&file)
        .output();
    assert_contains(&String::from_utf8(checked.unwrap().stdout).unwrap(), &["does match"]);

    declare("defragmentationWindow: 'Sat 01:00-05:00 Berlin'");
    world.await_gone("NetworkPolicy", "main");
    world.until_object(KIND, "main", |it| it.message("Stalled").contains("not a time zone"));
}

#[test]
fn an_image_without_etcdutl_is_named_in_the_status() {
    let Some(etcd) = Managed::prepare() else { return };
    let spec = format!("replicas: 1, image: '{}', version: 3.5.16", *PAWL_IMAGE);
    etcd.try_apply(&manifest("main", &spec)).unwrap();
    etcd.once(|it| it.message("Ready").contains("the image must have etcdutl"));
}

#[test]
fn where_the_namespace_assigns_users_a_new_cluster_asks_for_none() {
    let Some(etcd) = Managed::prepare() else { return };
    let range = "metadata: {annotations: {openshift.io/sa.scc.uid-range: 1000650000/10000}}";
    etcd.patch("Namespace", &etcd.namespace, range);
    etcd.declare("replicas: 1");
    let set = eventually("the StatefulSet", || etcd.find("StatefulSet", "main"));
    let context = &set["spec"]["template"]["spec"]["securityContext"];
    assert_eq!(context["runAsNonRoot"], true);
    assert!(
        ["runAsUser", "runAsGroup", "fsGroup"].iter().all(|it| context[it].is_null()),
        "{context}"
    );
    etcd.delete("EtcdCluster", "main");
}

#[test]
fn the_pods_run_as_the_service_account_whose_identity_reaches_the_store() {
    let world = World::with_flags(&["--agent-image=none"]);
    let declare = |name, spec: &str| {
        world.try_apply(&manifest(
            name,
            &format!("image: 'etcd:3.5.16', replicas: 1, priorityClassName: absent, {spec}"),
        ))
    };
    let backup = |login: &str| {
        format!("backup: {{url: 'az://a', endpoint: '{}', {login}}}", world.repository.url)
    };
    assert_contains(
        &declare("main", &backup("region: a")).unwrap_err(),
        &["a secretRef or a serviceAccountName"],
    );
    let two = format!(
        "{}, restoreFrom: {{url: 's3://b', serviceAccountName: other}}",
        backup("serviceAccountName: etcd")
    );
    assert_contains(&declare("main", &two).unwrap_err(), &["cannot name two"]);

    declare("main", &backup("serviceAccountName: etcd")).unwrap();
    world.until_object(KIND, "main", |it| {
        it.message("Ready").contains("/etcd, which does not exist")
    });
    assert!(!world.exists("StatefulSet", "main"));
    world.run("kubectl create serviceaccount etcd").stdout();
    let set = eventually("the StatefulSet", || world.find("StatefulSet", "main"));
    let (pod, label) = (&set["spec"]["template"], "azure.workload.identity/use");
    assert_eq!(
        [&pod["spec"]["serviceAccountName"], &pod["metadata"]["labels"][label]],
        ["etcd", "true"]
    );
    assert!(set["spec"]["selector"]["matchLabels"][label].is_null());
}
