//! Old pods keep their connections for the delay, and get no new ones.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::{KIND, is_ready, text};
use crate::support::tunnel::reach;
use crate::support::{World, admission_policy, assert_contains, eventually, versions};

const STAMP: &str = "pawl.dev/drain-started-at";

struct Connection(BufReader<TcpStream>);

impl Connection {
    /// Through the Service.
    fn open(world: &World) -> Option<Self> {
        let address = reach(text(&world.get("Service", "proxy")["spec"]["clusterIP"]), 9000);
        let stream =
            TcpStream::connect_timeout(&address.parse().unwrap(), Duration::from_secs(2)).ok()?;
        stream.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
        Some(Self(BufReader::new(stream)))
    }

    /// The note of the pod at the other end, unless the connection is lost.
    fn note(&mut self) -> Option<String> {
        let mut line = String::new();
        self.0.get_mut().write_all(b"\n").ok()?;
        self.0.read_line(&mut line).ok()?;
        line.strip_suffix('\n').map(str::to_owned)
    }
}

fn install(values: &str) -> Option<World> {
    let world = World::with_node()?;
    world.publish("proxy", "1.0.0");
    world.release("proxy", &format!("{{chart: {{spec: {{chart: proxy}}}}, values: {{{values}}}}}"));
    world.ready("proxy");
    Some(world)
}

fn drain(seconds: u32, hook: &str, fallback: &str) -> String {
    format!(
        "drain: {{gracefulShutdownDeleteDelaySeconds: {seconds}, fallback: {fallback}, \
         markUnhealthy: {{port: 3080, path: /cgi-bin/{hook}}}}}"
    )
}

fn labelled(world: &World, label: &str) -> Vec<Value> {
    let mut pods = world.list("Pod");
    pods.retain(|pod| pod["metadata"]["labels"][label].is_string());
    pods
}

/// Waits until this many pods have a timer, and returns when each began.
fn stamps(world: &World, count: usize) -> Vec<Timestamp> {
    eventually("the timers to start", || {
        let mut pods = labelled(world, "pawl.dev/draining");
        pods.retain(|pod| pod["metadata"]["annotations"][STAMP].is_string());
        assert!(!pods.iter().any(is_ready));
        let stamps =
            pods.iter().map(|pod| text(&pod["metadata"]["annotations"][STAMP]).parse().unwrap());
        (pods.len() == count).then(|| stamps.collect())
    })
}

fn await_none(world: &World, label: &str) {
    eventually(&format!("no pod to have {label}"), || {
        labelled(world, label).is_empty().then_some(())
    });
}

/// The release, whose timeout is a second, names the drain and goes on waiting.
fn outlasts_timeout(world: &World, words: &str) {
    assert_contains(world.waiting("proxy", words).message("Ready"), &["RolloutPolicy proxy"]);
    std::thread::sleep(Duration::from_secs(2));
    assert!(world.read("proxy").is("Ready", "Unknown"));
}

/// One test, since the admission policy is the whole cluster's.
#[test]
fn a_deployments_old_pods_drain_while_the_new_ones_serve() {
    let Some(()) = versions::admission_policies() else { return };
    let _alone = admission_policy();
    let Some(world) = install("") else { return };
    let admission = concat!(env!("CARGO_MANIFEST_DIR"), "/config/admission");
    world.run(&format!("kubectl delete --ignore-not-found -f {admission}")).stdout();
    let original = world.list("Pod");
    world.govern("Deployment", "proxy", &drain(3600, "absent", "None"));
    world.policy_says("proxy", "False/AdmissionPolicyMissing", "config/admission");
    world.run(&format!("kubectl apply -f {admission}")).stdout();
    let as_replica_set = format!(
        "kubectl delete pod {} --dry-run=server --as system:serviceaccount:kube-system:replicaset-controller",
        text(&original[0]["metadata"]["name"])
    );
    eventually("the hold", || {
        world.run(&as_replica_set).err.contains("RolloutPolicy holds").then_some(())
    });

    let mut old = eventually("the Service", || Connection::open(&world));
    world.change("proxy", "values: {note: second}");
    world.ready_at("proxy", 2);
    world.policy_says("proxy", "False/MarkUnhealthyFailed", "404");
    let draining = labelled(&world, "pawl.dev/draining");
    let uids =
        |pods: &[Value]| pods.iter().map(|pod| pod["metadata"]["uid"].clone()).collect::<Vec<_>>();
    assert_eq!(uids(&draining), uids(&original));
    for pod in &draining {
        assert!(is_ready(pod) && pod["metadata"]["annotations"][STAMP].is_null());
        assert_eq!(pod["metadata"]["ownerReferences"][0]["uid"], world.uid("Deployment", "proxy"));
    }

    let node = text(&draining[0]["spec"]["nodeName"]);
    world
        .run(&format!("kubectl drain {node} --dry-run=client --pod-selector=pawl.dev/draining"))
        .stdout();

    world.govern("Deployment", "proxy", &drain(3600, "unhealthy", "None"));
    let started = stamps(&world, 2);
    let are_new = || {
        (0..20).all(|_| {
            Connection::open(&world).and_then(|mut it| it.note()).is_some_and(|it| it == "second")
        })
    };
    eventually("kube-proxy to follow", || are_new().then_some(()));
    world.controller.restart();
    world.prod("proxy");
    assert_eq!((stamps(&world, 2), old.note().as_deref()), (started.clone(), Some("first")));

    let first = *started.iter().min().unwrap();
    let delay = u32::try_from(Timestamp::now().duration_since(first).as_secs()).unwrap() + 4;
    world.govern("Deployment", "proxy", &drain(delay, "unhealthy", "None"));
    eventually("the old connection to end", || {
        assert_eq!(Connection::open(&world).unwrap().note().unwrap(), "second");
        old.note().is_none().then_some(())
    });
    assert!(Timestamp::now().duration_since(first).as_secs() >= delay.into());
    await_none(&world, "pawl.dev/draining");

    world.govern("Deployment", "proxy", &drain(3600, "unhealthy", "None"));
    world.policy_says("proxy", "True/UpToDate", "2 pods are held");
    world.run("kubectl rollout restart deployment/proxy").stdout();
    stamps(&world, 2);
    world.delete(KIND, "proxy");
    world.await_gone(KIND, "proxy");
    assert!(labelled(&world, "pawl.dev/held").is_empty());
    await_none(&world, "pawl.dev/draining");

    world.govern("Deployment", "proxy", &drain(3600, "unhealthy", "None"));
    world.policy_says("proxy", "True/UpToDate", "2 pods are held");
    world.run("kubectl scale deployment/proxy --replicas 1").stdout();
    stamps(&world, 1);
    for draining in [2, 3] {
        let note =
            format!("spec: {{template: {{metadata: {{annotations: {{a: '{draining}'}}}}}}}}");
        world.patch("Deployment", "proxy", &note);
        stamps(&world, draining);
    }
    world.run("kubectl scale deployment/proxy --replicas 0").stdout();
    world.policy_says("proxy", "False/TooManyDraining", "3 are draining");
    assert_eq!(world.list("Pod").iter().filter(|pod| is_ready(pod)).count(), 1);
    world.change("proxy", "{timeout: 1s, values: {replicas: 0}}");
    outlasts_timeout(&world, "the most allowed");
    world.delete("HelmRelease", "proxy");
    await_none(&world, "app");
    world.policy_says("proxy", "False/TargetNotFound", "");
}

#[test]
fn a_stateful_sets_pods_get_one_sigterm_each_and_drain_one_at_a_time() {
    let Some(world) = install("kind: StatefulSet") else { return };
    let uids = || ["proxy-0", "proxy-1"].map(|name| world.uid("Pod", name));
    let original = uids();
    world.govern("StatefulSet", "proxy", &drain(3600, "absent", "SIGTERM"));
    world.policy_says("proxy", "True/UpToDate", "");
    let address = reach(text(&world.get("Pod", "proxy-1")["status"]["podIP"]), 9000);
    let mut old = Connection(BufReader::new(TcpStream::connect(address).unwrap()));

    world.change("proxy", "values: {note: second}");
    stamps(&world, 1);
    // As a controller leaves it that dies right after the signal.
    world.controller.kill();
    let unnoted =
        format!("metadata: {{annotations: {{pawl.dev/drain-marked: null, {STAMP}: null}}}}");
    world.patch("Pod", "proxy-1", &unnoted);
    world.controller.restart();
    stamps(&world, 1);
    world.prod("proxy");
    assert_contains(
        world.policy_says("proxy", "Unknown/Progressing", "drains until").message("Ready"),
        &["proxy-1"],
    );
    assert_eq!(world.run("kubectl exec proxy-1 -- cat /tmp/signals").stdout(), "TERM\n");
    assert_eq!((uids(), old.note().as_deref()), (original.clone(), Some("first")));
    assert!(is_ready(&world.get("Pod", "proxy-0")));

    world.govern("StatefulSet", "proxy", &drain(0, "absent", "SIGTERM"));
    world.ready_at("proxy", 2);
    assert!(uids().iter().all(|uid| !original.contains(uid)));

    world.govern("StatefulSet", "proxy", &drain(3600, "unhealthy", "None"));
    world.policy_says("proxy", "True/UpToDate", "");
    world.run("kubectl rollout restart statefulset/proxy").stdout();
    stamps(&world, 1);
    world.delete("Namespace", &world.namespace);
    await_none(&world, "app");
    world.await_gone(KIND, "proxy");
}

#[test]
fn scaling_a_stateful_set_in_drains_its_pods_and_that_time_is_no_failure() {
    let Some(()) = versions::admission_policies() else { return };
    let Some(world) = install("kind: StatefulSet, replicas: 3") else { return };
    let _alone = admission_policy();
    let admission = concat!(env!("CARGO_MANIFEST_DIR"), "/config/admission");
    world.run(&format!("kubectl delete --ignore-not-found -f {admission}")).stdout();
    world.govern("StatefulSet", "proxy", &drain(3600, "unhealthy", "None"));
    world.policy_says("proxy", "True/UpToDate", "scaling in would not drain");
    world.run(&format!("kubectl apply -f {admission}")).stdout();
    let as_stateful_set = "kubectl delete pod proxy-2 --dry-run=server \
                           --as system:serviceaccount:kube-system:statefulset-controller";
    eventually("the hold", || {
        world.run(as_stateful_set).err.contains("RolloutPolicy holds").then_some(())
    });
    let address = reach(text(&world.get("Pod", "proxy-2")["status"]["podIP"]), 9000);
    let mut old = Connection(BufReader::new(TcpStream::connect(address).unwrap()));

    world.run("kubectl scale statefulset/proxy --replicas 1").stdout();
    stamps(&world, 1);
    world.policy_says("proxy", "Unknown/Progressing", "proxy-2: it drains until");
    world.change("proxy", "{timeout: 1s, values: {replicas: 1}}");
    outlasts_timeout(&world, "proxy-2: it drains until");
    assert_eq!(old.note().as_deref(), Some("first"));
    assert!(is_ready(&world.get("Pod", "proxy-1")));

    // Once nothing drains, the timeout counts again.
    world.govern("StatefulSet", "proxy", &drain(1, "absent", "None"));
    world.stalled("proxy");
    world.await_gone("Pod", "proxy-2");
    world.policy_says("proxy", "False/MarkUnhealthyFailed", "proxy-1");
    world.govern("StatefulSet", "proxy", &drain(0, "absent", "None"));
    world.await_gone("Pod", "proxy-1");
    await_none(&world, "pawl.dev/held");
}
