//! A second API server, on the flags that a sharded cluster publishes.

use std::process::Command;

use super::{Managed, backup};
use crate::support::{Certificates, Process, assert_contains, eventually, free_ports, node};

const SHARDS: &str = "shards: [
    {name: events, replicas: 1, storage: {type: EmptyDir}, resources: [{apiGroup: '', resource: events}]},
    {name: leases, replicas: 1, resources: [{apiGroup: coordination.k8s.io, resource: leases}]}]";

struct ApiServer {
    files: Certificates,
    port: u16,
    _process: Process,
}

impl ApiServer {
    fn on(etcd: &Managed) -> Self {
        let (status, files, port) =
            (etcd.look().status().clone(), Certificates::new(), free_ports());
        let flag = |field: &str| status[field].as_str().unwrap();
        for key in ["ca.crt", "tls.crt", "tls.key"] {
            std::fs::write(
                files.file(&format!("etcd-{key}")),
                etcd.secret(flag("clientSecretName"), key),
            )
            .unwrap();
        }
        std::fs::write(files.file("tokens"), "token,admin,1,system:masters").unwrap();
        let flags = format!(
            "--etcd-servers={} --etcd-servers-overrides={} --etcd-cafile=etcd-ca.crt --etcd-certfile=etcd-tls.crt \
             --etcd-keyfile=etcd-tls.key --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port} \
             --endpoint-reconciler-type=none --tls-cert-file=tls.crt --tls-private-key-file=tls.key --token-auth-file=tokens \
             --service-account-issuer=test --service-account-key-file=tls.crt --service-account-signing-key-file=tls.key",
            flag("etcdServers"),
            flag("etcdServersOverrides"),
        );
        let _process = Process::start(
            Command::new("kube-apiserver").current_dir(files.file("")).args(flags.split(' ')),
        );
        Self { files, port, _process }
    }

    /// Tries until it succeeds.
    #[track_caller]
    fn kubectl(&self, line: &str) -> String {
        let mut kubectl = Command::new("kubectl");
        kubectl.current_dir(self.files.file("")).args([
            "--kubeconfig=/dev/null",
            "--token=token",
            "--certificate-authority=ca.crt",
        ]);
        kubectl
            .args(["--request-timeout=10s", &format!("--server=https://127.0.0.1:{}", self.port)])
            .args(line.split(' '));
        eventually(line, || {
            std::thread::sleep(std::time::Duration::from_millis(400));
            kubectl
                .output()
                .ok()
                .filter(|it| it.status.success())
                .and_then(|it| String::from_utf8(it.stdout).ok())
        })
    }

    /// A ConfigMap, a Lease and an Event.
    fn create(&self, name: &str) {
        let head = format!("metadata: {{name: {name}, namespace: default}}");
        let objects = format!(
            "{{apiVersion: v1, kind: ConfigMap, {head}}}\n---\n{{apiVersion: coordination.k8s.io/v1, kind: Lease, {head}}}\n---\n\
             {{apiVersion: v1, kind: Event, {head}, involvedObject: {{namespace: default}}}}"
        );
        std::fs::write(self.files.file("objects.yaml"), format!("---\n{objects}")).unwrap();
        self.kubectl("apply --server-side --validate=false -f objects.yaml");
    }
}

#[test]
fn an_api_server_spreads_its_keys_and_carries_on_after_a_restore() {
    // Its API server takes the status's addresses as they are, so it must be in the cluster's network.
    let Some(()) = node::is_ours() else { return };
    let Some(s3) = super::start_s3() else { return };
    let Some(etcd) = Managed::start(&format!("replicas: 1, {SHARDS}, {}", backup(&s3))) else {
        return;
    };
    let (server, default) = (ApiServer::on(&etcd), etcd.gateway());
    let [events, leases] = ["events", "leases"]
        .map(|shard| default.at("main-client", &format!("main-{shard}-client")));
    let holds = |name: &str| {
        let keys = [&default, &events, &leases]
            .map(|shard| shard.keys().0.into_iter().map(|(key, _)| key));
        keys.map(|keys| keys.filter(|key| key.ends_with(name)).collect::<Vec<_>>().join(" "))
    };
    let spread = |name: &str| {
        ["configmaps", "events", "leases"].map(|kind| format!("/registry/{kind}/default/{name}"))
    };
    server.kubectl("get --raw /readyz");
    server.create("before");
    assert_eq!(holds("before"), spread("before"));
    eventually("the backups", || etcd.look().is("BackedUp", "True").then_some(()));
    let has_backup =
        |shard| s3.backups("main").iter().any(|name| name.contains(&format!("/v1/{shard}/")));
    assert_eq!(["default", "events", "leases"].map(has_backup), [true, false, true]);
    assert_contains(
        &etcd.run("pawl etcd snapshot main --shard events").failure(),
        &["EmptyDir is not backed up"],
    );

    let seen = events.keys().1;
    etcd.delete("Pod", "main-events-0");
    eventually("the warning", || etcd.told("RestartedEmpty").pop());
    assert!(events.keys().1 > seen + 1_000_000_000);
    etcd.says("True/Healthy");
    assert_contains(
        &etcd.run("pawl etcd restore main --yes").stderr(),
        &["rebuilds it from the backup", "timeline 0002-"],
    );
    server.create("after");
    assert_eq!(holds("after"), spread("after"));
    assert_eq!(holds("before").map(|key| key.is_empty()), [false, true, false]);
    // This is read from the cache, which only a watch that has resynced can fill.
    let cached =
        || server.kubectl("get --raw /api/v1/namespaces/default/configmaps?resourceVersion=0");
    assert_contains(
        &eventually("the cache", || Some(cached()).filter(|list| list.contains("after"))),
        &["before"],
    );
    assert_contains(
        &etcd.run("pawl etcd status main").stdout(),
        &["Overrides:", "main-leases-0", "Leader"],
    );
}
