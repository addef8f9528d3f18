//! pawl in a pod, from its image.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Command;

use crate::support::{Git, Repository, World, assert_contains, eventually, gate};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
/// As scripts/cluster sets it, in the node's own network.
const NODE: &str = "10.244.0.1";

#[track_caller]
fn run(program: &str, args: &[&str]) -> String {
    let output = Command::new(program).current_dir(ROOT).args(args).output().unwrap();
    assert!(output.status.success(), "{program}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Lets pods reach a server on loopback, and returns the port.
fn expose(url: &str) -> u16 {
    let (listener, target) = (TcpListener::bind((NODE, 0)).unwrap(), url.replace("http://", ""));
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for near in listener.incoming().flatten() {
            let far = TcpStream::connect(&target).unwrap();
            for (mut from, mut to) in
                [(near.try_clone().unwrap(), far.try_clone().unwrap()), (far, near)]
            {
                std::thread::spawn(move || {
                    (std::io::copy(&mut from, &mut to), to.shutdown(Shutdown::Write))
                });
            }
        }
    });
    port
}

#[test]
fn the_export_is_the_kustomize_base() {
    assert!(
        run(env!("CARGO_BIN_EXE_pawl"), &["install", "--export"])
            == run("kustomize", &["build", "config"])
    );
}

#[test]
fn the_samples_are_valid() {
    let world = World::new();
    world
        .run(&format!("kubectl apply --server-side --dry-run=server -f {ROOT}/config/samples"))
        .stdout();
}

#[test]
fn two_replicas_deploy_from_git_and_one_finishes_what_the_killed_leader_began() {
    let Some(world) = World::with_node() else { return };
    world.controller.kill();
    world.delete("HelmRepository", "charts");
    let (namespace, git) = (&world.namespace, Git::serve());
    let state = std::env::var("PAWL_CLUSTER_STATE").unwrap();
    let image = git.folder().with_file_name("image.tar");
    run("scripts/image", &[env!("CARGO_BIN_EXE_pawl"), image.to_str().unwrap()]);
    run("scripts/cluster", &["load", &state, image.to_str().unwrap()]);
    world
        .run(&format!(
            "kubectl label namespace {namespace} pod-security.kubernetes.io/enforce=restricted"
        ))
        .stdout();
    let install = |replicas| {
        world
            .run(&format!("pawl install --replicas {replicas} -- --watch-all-namespaces=false"))
            .stdout()
    };
    install(1);

    run(
        "cp",
        &["-r", Repository::source("objects").to_str().unwrap(), git.folder().to_str().unwrap()],
    );
    let commit = |values: &str| {
        let chart = "chart: {spec: {sourceRef: {kind: GitRepository, name: repo}}}";
        git.commit(&[(
            "site/app.yaml",
            &world.manifest("app", &format!("{{{chart}, values: {values}}}")).to_string(),
        )]);
    };
    commit("{}");
    let port = expose(&git.server.url);
    world.apply(&format!(
        "{{apiVersion: v1, kind: Service, metadata: {{name: git}}, spec: {{clusterIP: None}}}}\n---\n\
         {{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {{name: git, labels: {{kubernetes.io/service-name: git}}}}, \
           addressType: IPv4, endpoints: [{{addresses: [{NODE}], conditions: {{ready: true}}}}], ports: [{{port: {port}}}]}}\n---\n\
         {{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {{name: repo}}, \
           spec: {{interval: 1s, url: 'http://git:{port}/app'}}}}\n---\n\
         {{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {{name: site}}, \
           spec: {{interval: 1h, prune: true, path: site, targetNamespace: {namespace}, sourceRef: {{kind: GitRepository, name: repo}}}}}}"
    ));
    world.ready("app");
    let check = world.run("flux check");
    assert_contains(&check.err, &["pawl: deployment ready", "all checks passed"]);
    // It reads one pod of each Deployment, so this comes before the second.
    let logs = format!("flux logs --flux-namespace {namespace} --kind HelmRelease --name app");
    eventually("the log line", || {
        world.run(&logs).stdout().contains("Helm install succeeded").then_some(())
    });
    install(2);
    let leader = || {
        world.get("Lease", "pawl")["spec"]["holderIdentity"]
            .as_str()
            .unwrap_or_default()
            .split('_')
            .next()
            .unwrap()
            .to_owned()
    };

    commit(&format!("{{objects: {{door: {}}}}}", gate(false)));
    world.waiting("app", "Gate");
    let first = leader();
    let container =
        world.get("Pod", &first)["status"]["containerStatuses"][0]["containerID"].clone();
    run(
        "scripts/cluster",
        &["kill", &state, container.as_str().unwrap().trim_start_matches("containerd://")],
    );
    world.run(&format!("kubectl delete pod {first} --wait=false")).stdout();
    eventually("another leader", || (leader() != first).then_some(()));
    world.open_until("door", "app", |release| release.is("Ready", "True"));
    assert_eq!(world.history("app"), "1 superseded, 2 deployed");

    let pod = "{metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: none}]}}";
    world.apply(&format!(
        "{{apiVersion: apps/v1, kind: StatefulSet, metadata: {{name: set}}, spec: {{replicas: 0, selector: {{matchLabels: {{a: b}}}}, template: {pod}}}}}\n---\n\
         {{apiVersion: pawl.dev/v1alpha1, kind: RolloutPolicy, metadata: {{name: set}}, spec: {{targetRef: {{kind: StatefulSet, name: set}}, \
           drain: {{gracefulShutdownDeleteDelaySeconds: 5, markUnhealthy: {{port: 80, path: /bye}}}}}}}}"
));
    let strategy = || world.get("StatefulSet", "set")["spec"]["updateStrategy"]["type"].clone();
    eventually("the policy to take hold", || (strategy() == "OnDelete").then_some(()));

    world.run("pawl uninstall").stdout();
    assert_eq!(strategy(), "RollingUpdate");
    assert!(world.get("RolloutPolicy", "set")["metadata"]["finalizers"].is_null());
    assert!(world.list("Pod").is_empty());
    world.delete("HelmRelease", "app");
    world.await_gone("HelmRelease", "app");
    assert_eq!([world.history("app"), world.note("app")], ["1 superseded, 2 deployed", "first"]);
}
