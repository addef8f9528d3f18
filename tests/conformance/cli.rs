//! pawl's own commands.

use crate::support::{World, assert_contains, yaml};

fn cells(table: &str, name: &str) -> Vec<String> {
    let row = table
        .lines()
        .find(|row| row.starts_with(name))
        .unwrap_or_else(|| panic!("no {name} in {table}"));
    row.split("  ").map(str::trim).filter(|cell| !cell.is_empty()).map(str::to_owned).collect()
}

#[test]
fn get_shows_state_strategy_and_next_retry() {
    let world = World::new();
    assert_contains(&world.run("pawl get hr").stderr(), &["There is no HelmRelease"]);
    world.forbid("services");
    world.release("fine", "{}");
    world.release(
        "retrying",
        "{install: {strategy: {name: RetryOnFailure}}, values: {service: true}}",
    );
    world.release("stalled", "values: {service: true}");
    world.ready("fine");
    world.stalled("stalled");
    let due = world.retrying("retrying", 1).retry().unwrap().1.to_string();

    let table = world.run("pawl get hr").stdout();
    assert_eq!(
        cells(&table, "NAME"),
        ["NAME", "REVISION", "SUSPENDED", "READY", "STRATEGY", "FAILURES", "NEXT RETRY", "MESSAGE"]
    );
    assert_eq!(
        cells(&table, "fine")[1..7],
        ["1.0.0", "False", "True", "RemediateOnFailure", "0", "-"]
    );
    assert_eq!(cells(&table, "retrying")[3..7], ["False", "RetryOnFailure", "1", &due]);
    assert_eq!(cells(&table, "stalled")[4..7], ["RemediateOnFailure", "1", "stalled"]);
    assert_eq!(
        cells(&world.run("pawl get hr -A").stdout(), &format!("{} ", world.namespace))[1],
        "fine"
    );
    assert_eq!(cells(&world.run("pawl get helmrepository").stdout(), "charts")[3], "True");

    assert_eq!(
        yaml(&world.run("pawl get hr -o json").stdout())["items"].as_array().unwrap().len(),
        3
    );
    let one = yaml(&world.run("pawl get HelmRelease fine -o yaml").stdout());
    assert_eq!(
        (&one["kind"], &one["status"]),
        (&"HelmRelease".into(), world.read("fine").status())
    );
    assert_contains(&world.run("pawl get hr nobody").failure(), &["no HelmRelease nobody"]);
}

#[test]
fn get_watch_prints_changes() {
    let world = World::new();
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_pawl"));
    command
        .args(["get", "hr", "-w", "-n", &world.namespace, "--kubeconfig"])
        .arg(crate::support::kubeconfig());
    let watch = crate::support::Process::listening(command, "NAME");
    world.release("app", "{}");
    crate::support::eventually("the row", || {
        watch.output().contains("Helm install succeeded").then_some(())
    });
}

#[test]
fn reconcile_follows_the_attempt_and_fails_with_it() {
    let world = World::new();
    world.release("app", "upgrade: {strategy: {name: RetryOnFailure}}");
    world.ready("app");
    assert_contains(&world.run("pawl reconcile hr app").stderr(), &["app.v1"]);
    assert_contains(
        &world.run("pawl reconcile hr app --force").stderr(),
        &["Helm upgrade succeeded", "app.v2"],
    );
    world.repository.publish("objects", "1.1.0");
    let progress = world.run("pawl reconcile hr app --with-source").stderr();
    assert_contains(&progress, &["HelmRepository", "HelmChart", "app.v3 with chart objects@1.1.0"]);

    world.forbid("services");
    world.change("app", "values: {service: true}");
    world.retrying("app", 1);
    assert_contains(
        &world.run("pawl reconcile hr app").failure(),
        &["exceeded quota", "attempt 2 failed"],
    );
    assert_contains(&world.run("pawl reconcile hr app --reset").failure(), &["attempt 1 failed"]);
    assert_contains(&world.run("pawl reconcile hr nobody").failure(), &["nobody does not exist"]);
    assert_contains(
        &world.run("pawl reconcile helmrepository charts --force").failure(),
        &["are for a HelmRelease"],
    );

    world.controller.kill();
    assert_contains(
        &world.run("pawl reconcile hr app --timeout 1s").failure(),
        &["did not finish within 1s"],
    );
}

#[test]
fn a_terminal_gets_colour_and_a_line_that_changes_and_a_pipe_gets_neither() {
    let Some(script) = crate::support::program("script") else { return };
    let world = World::new();
    world.release("app", "{}");
    world.ready("app");
    let on_terminal = |args: &str, no_colour: &str| {
        let line = format!("{} {args} -n {}", env!("CARGO_BIN_EXE_pawl"), world.namespace);
        let mut script = std::process::Command::new(&script);
        script.args(["-qc", &line, "/dev/null"]).env("KUBECONFIG", crate::support::kubeconfig());
        script.env("TERM", "xterm").env_remove("NO_COLOR");
        script.envs(no_colour.split_once('='));
        String::from_utf8(script.output().unwrap().stdout).unwrap()
    };
    assert_contains(&on_terminal("get hr", ""), &["\x1b[1mREADY", "\x1b[32mTrue"]);
    for plain in [on_terminal("get hr", "NO_COLOR=1"), world.run("pawl get hr").stdout()] {
        assert!(plain.contains("True") && !plain.contains('\x1b'), "{plain:?}");
    }

    let shut =
        format!("{{timeout: 3s, values: {{objects: {{door: {}}}}}}}", crate::support::gate(false));
    world.change("app", &shut);
    world.stalled("app");
    let live = on_terminal("reconcile hr app --reset", "");
    assert_contains(&live, &["\x1b[2K", "\x1b[31m", "Gate/"]);
    let piped = world.run("pawl reconcile hr app --reset").failure();
    assert!(piped.contains("\n◎ ") && !piped.contains(['\x1b', '\r']), "{piped:?}");
}

#[test]
fn suspend_and_resume() {
    let world = World::new();
    world.release("app", "{}");
    world.ready("app");
    world.run("pawl suspend hr app").stdout();
    world.change("app", "values: {note: second}");
    assert_contains(&world.run("pawl reconcile hr app").failure(), &["is suspended"]);
    world.nudge("app");
    assert_eq!(world.note("app"), "first");
    world.run("pawl resume hr app").stdout();
    assert_eq!(world.note("app"), "second");
}

#[test]
fn a_missing_cluster_is_named() {
    let world = World::new();
    assert_contains(
        &world.run("pawl get hr --kubeconfig /nonexistent").failure(),
        &["/nonexistent"],
    );
    assert_contains(&world.run("pawl get hr --context nowhere").failure(), &["nowhere"]);
}

#[test]
fn the_controller_answers_probes() {
    let world = World::new();
    let answers = ["healthz", "readyz", "other"]
        .map(|path| world.download(&format!("{}/{path}", world.controller.url("health"))).0);
    assert_eq!(answers, [200, 200, 404]);
}
