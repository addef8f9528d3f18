//! pawl in a pod, from its image.

use std::process::Command;

use crate::support::http::Request;
use crate::support::node::{PAWL_IMAGE, load_images};
use crate::support::tunnel::{expose, reach};
use crate::support::{
    Git, Repository, World, admission_policy, assert_contains, eventually, gate, versions,
};

fn install_line(flags: &str) -> String {
    format!("pawl install --image {} {flags}", *PAWL_IMAGE)
}

#[test]
fn two_replicas_deploy_from_git_and_one_finishes_what_the_killed_leader_began() {
    let _alone = admission_policy();
    let Some(world) = World::with_node() else { return };
    world.controller.kill();
    world.delete("HelmRepository", "charts");
    let (namespace, git) = (&world.namespace, Git::serve());
    load_images();
    world
        .run(&format!(
            "kubectl label namespace {namespace} pod-security.kubernetes.io/enforce=restricted"
        ))
        .stdout();
    let install = |replicas| {
        world
            .run(&install_line(&format!("--replicas {replicas} -- --watch-all-namespaces=false")))
            .stdout()
    };
    install(1);

    let mut copy = Command::new("cp");
    assert!(
        copy.arg("-r")
            .args([Repository::source("objects"), git.folder()])
            .status()
            .unwrap()
            .success()
    );
    let commit = |values: &str| {
        let chart = "chart: {spec: {sourceRef: {kind: GitRepository, name: repo}}}";
        git.commit(&[(
            "site/app.yaml",
            &world.manifest("app", &format!("{{{chart}, values: {values}}}")).to_string(),
        )]);
    };
    commit("{}");
    let server = expose(&git.server.url);
    let (address, port, family) =
        (server.ip(), server.port(), if server.is_ipv4() { 4 } else { 6 });
    world.apply(&format!(
        "{{apiVersion: v1, kind: Service, metadata: {{name: git}}, spec: {{clusterIP: None}}}}\n---\n\
         {{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {{name: git, labels: {{kubernetes.io/service-name: git}}}}, \
           addressType: IPv{family}, endpoints: [{{addresses: ['{address}'], conditions: {{ready: true}}}}], ports: [{{port: {port}}}]}}\n---\n\
         {{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {{name: repo}}, \
           spec: {{interval: 1s, url: 'http://git:{port}/app'}}}}\n---\n\
         {{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {{name: site}}, \
           spec: {{interval: 1h, prune: true, path: site, targetNamespace: {namespace}, sourceRef: {{kind: GitRepository, name: repo}}}}}}"
    ));
    world.ready("app");
    let check = world.run("flux check");
    assert_contains(&check.err, &["pawl: deployment ready"]);
    // The Flux CLI finds fault with an older Kubernetes itself.
    assert_eq!(
        check.err.contains("all checks passed"),
        versions::kubernetes_minor() >= 33,
        "{}",
        check.err
    );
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
    world.signal_container(&first, "KILL");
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

    let sleeper = "{metadata: {labels: {app: held}}, spec: {terminationGracePeriodSeconds: 0, \
        securityContext: {runAsUser: 1, runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}, \
        containers: [{name: a, image: 'localhost/busybox:test', command: [sleep, inf], \
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}]}}";
    world.apply(&format!(
        "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: held}}, spec: {{selector: {{matchLabels: {{app: held}}}}, template: {sleeper}}}}}\n---\n\
         {{apiVersion: pawl.dev/v1alpha1, kind: RolloutPolicy, metadata: {{name: held}}, spec: {{targetRef: {{kind: Deployment, name: held}}, \
           drain: {{gracefulShutdownDeleteDelaySeconds: 3600}}}}}}"
    ));
    let tally = |words: &str| {
        world.until_object("RolloutPolicy", "held", |it| it.message("Ready") == words)
    };
    let can_drain = versions::kubernetes_minor() >= 30;
    if can_drain {
        tally("1 pods are held, and 0 are draining");
        world.run("kubectl rollout status deployment/held").stdout();
        world.run("kubectl rollout restart deployment/held").stdout();
        tally("1 pods are held, and 1 are draining");
    } else {
        world.until_object("RolloutPolicy", "held", |it| {
            it.verdict("Ready") == "False/AdmissionPolicyMissing"
        });
    }

    world.run("kubectl scale deployment/pawl --replicas 0").stdout();
    world.until_object("Deployment", "pawl", |it| it.status()["readyReplicas"].is_null());
    let pods = if can_drain { 2 } else { 1 };
    eventually("the replicas to stop", || (world.list("Pod").len() == pods).then_some(()));
    assert_contains(&world.run("pawl reconcile hr app").failure(), &["no ready pod", namespace]);
    world
        .run(&install_line(
            "--replicas 1 -- --watch-all-namespaces=false --watch-label-selector=!shard",
        ))
        .stdout();
    world.apply(
        "{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmRepository, spec: {url: 'http://none'}, \
          metadata: {name: other, labels: {shard: b}, finalizers: [finalizers.fluxcd.io]}}",
    );
    world.run("pawl uninstall").stdout();
    assert_eq!(
        world.get("HelmRepository", "other")["metadata"]["finalizers"][0],
        "finalizers.fluxcd.io"
    );
    assert!(world.get("GitRepository", "repo")["metadata"]["finalizers"].is_null());
    assert!(!world.exists("ValidatingAdmissionPolicy", "pawl-hold-pods"));
    assert_eq!(strategy(), "RollingUpdate");
    assert!(world.get("RolloutPolicy", "set")["metadata"]["finalizers"].is_null());
    let left = eventually("one pod to be left", || <[_; 1]>::try_from(world.list("Pod")).ok());
    assert_eq!(left[0]["metadata"]["ownerReferences"][0]["kind"], "ReplicaSet");
    assert_eq!(left[0]["metadata"]["labels"]["app"], "held");
    assert!(left[0]["metadata"]["labels"]["pawl.dev/held"].is_null());
    world.delete("HelmRelease", "app");
    world.await_gone("HelmRelease", "app");
    assert_eq!([world.history("app"), world.note("app")], ["1 superseded, 2 deployed", "first"]);
}

#[test]
fn the_push_hook_gets_a_service_and_a_token_and_an_ended_pod_does_not_stop_an_uninstall() {
    let _alone = admission_policy();
    let Some(world) = World::with_node() else { return };
    world.controller.kill();
    load_images();
    let install = install_line(
        "--image-pull-secret pull --registry-creds me:sesame --toleration-keys a,b -- \
        --watch-all-namespaces=false --webhook-addr=:9293 --webhook-secret-file=/etc/pawl/token",
    );
    let token = || {
        world.run(&install).stdout();
        let data = world.get("Secret", "pawl-webhook")["data"]["token"].take();
        String::from_utf8(serde_json::from_value::<k8s_openapi::ByteString>(data).unwrap().0)
            .unwrap()
    };
    let first = token();
    assert_eq!(token(), first);
    let pod = world.list("Pod").remove(0);
    assert_eq!(pod["spec"]["imagePullSecrets"][0]["name"], "pull");
    assert_eq!(pod["spec"]["tolerations"][1]["key"], "b");
    assert_eq!(pod["spec"]["priorityClassName"], "system-cluster-critical");

    let service = world.get("Service", "pawl-webhook");
    let address = reach(service["spec"]["clusterIP"].as_str().unwrap(), 80);
    let mut push = Request::new("POST", "/hook", b"{}");
    push.headers.push(("x-gitlab-token".to_owned(), first));
    assert_eq!(eventually("the Service", || push.send(&address).ok()).status, 202);

    world.apply(
        "{apiVersion: v1, kind: Pod, metadata: {name: ended, labels: {app: pawl}}, \
          spec: {restartPolicy: Never, containers: [{name: a, image: 'localhost/busybox:test', command: ['true']}]}}",
    );
    world.until_object("Pod", "ended", |it| it.status()["phase"] == "Succeeded");
    world.run("pawl uninstall").stdout();
    assert!(!world.exists("Service", "pawl-webhook") && world.exists("Secret", "pawl-webhook"));
}
