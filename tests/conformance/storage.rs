//! The artifact folder, and artifacts that another process serves.

use crate::support::{Git, World, assert_contains, eventually};

const KIND: &str = "GitRepository";
const FROM_GIT: &str = "chart: {spec: {chart: ., sourceRef: {kind: GitRepository, name: app}}}";

/// The GitRepository `app`, whose root is a chart.
fn repository(world: &World) -> Git {
    let git = Git::serve();
    git.commit(&[
        ("Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}"),
        ("templates/a.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {note: x{{ .Values.note }}}}"),
    ]);
    world.source(KIND, "app", &format!("url: '{}'", git.url));
    git
}

#[test]
fn only_the_last_two_artifacts_of_an_existing_object_are_kept() {
    let world = World::new();
    let (git, folder) = (
        repository(&world),
        world.controller.storage().join("gitrepository").join(&world.namespace),
    );
    world.fetched(KIND, "app");
    let files = ["1", "2", "3"].map(|n| {
        let commit = git.commit(&[("n", n)]);
        world.request(KIND, "app", &[]);
        folder.join(format!("app/{commit}.tar.gz"))
    });
    assert_eq!(files.each_ref().map(|file| file.exists()), [false, true, true]);
    assert_eq!(std::fs::read_dir(folder.join("app")).unwrap().count(), 2);

    world.source(KIND, "other", &format!("url: '{}'", git.url));
    world.fetched(KIND, "other");
    world.controller.kill();
    world.patch(KIND, "other", "metadata: {finalizers: null}");
    world.delete(KIND, "other");
    world.controller.restart();
    eventually("the orphan to be removed", || (!folder.join("other").exists()).then_some(()));
    assert!(files[2].exists());
}

#[test]
fn a_lost_or_damaged_artifact_comes_back_and_upgrades_nothing() {
    let world = World::new();
    let _git = repository(&world);
    world.release("app", FROM_GIT);
    world.ready("app");
    let before = world.fetched(KIND, "app");
    let file =
        world.controller.storage().join(before.status()["artifact"]["path"].as_str().unwrap());

    // A download that finds nothing is enough to bring it back.
    std::fs::remove_dir_all(world.controller.storage()).unwrap();
    let url = before.status()["artifact"]["url"].as_str().unwrap();
    eventually("the artifact to be back", || (world.download(url).0 == 200).then_some(()));
    world.artifact(&before);
    std::fs::write(&file, "damaged").unwrap();
    world.artifact(&world.request(KIND, "app", &[]));

    world.controller.kill();
    std::fs::remove_dir_all(world.controller.storage()).unwrap();
    world.change("app", "values: {note: z}");
    world.controller.restart();
    world.ready_at("app", 2);
    assert_eq!([world.history("app"), world.note("app")], ["1 superseded, 2 deployed", "xz"]);
    assert_eq!(
        world.fetched(KIND, "app").status()["artifact"]["digest"],
        before.status()["artifact"]["digest"]
    );
}

#[test]
fn the_release_controller_alone_reads_another_processes_artifacts() {
    let world = World::with_flags(&["--controllers=release"]);
    let sources = world.another_controller(&["--controllers=source"]);
    let _git = repository(&world);
    world.release("app", FROM_GIT);
    world.ready("app");
    let chart = world.fetched("HelmChart", &format!("{}-app", world.namespace));
    assert_contains(chart.status()["url"].as_str().unwrap(), &[&sources.url("storage")]);
    assert!(!world.controller.storage().join("helmchart").exists());

    // With nobody to serve artifacts, a command goes to the Git server itself.
    sources.kill();
    assert_contains(&world.run("pawl diff hr app").stderr(), &["No object would change"]);
}

#[test]
fn both_command_lines_list_reconcile_suspend_and_resume_sources() {
    let world = World::new();
    let git = repository(&world);
    world.release("app", FROM_GIT);
    world.ready("app");
    world.run(&format!("flux create source git made --url {} --branch master", git.url)).stdout();
    let commit = git.commit(&[]);
    assert_contains(&world.run("flux reconcile source git app").stderr(), &[&commit]);
    let short = format!("master@sha1:{}", &commit[..8]);
    assert_contains(
        &world.run("flux get sources all").stdout(),
        &["gitrepository/app", &short, "helmrepository/charts", "helmchart/"],
    );
    assert_contains(&world.run("pawl get gitrepo app").stdout(), &[&format!("{short} "), "True"]);

    // A suspended source fetches nothing, and still offers what it has.
    world.run("pawl suspend gitrepository app").stdout();
    let commit = git.commit(&[]);
    world.change("app", "{values: {note: z}, chart: {spec: {interval: 2h}}}");
    world.ready_at("app", 2);
    assert_contains(
        world.get(KIND, "app")["status"]["artifact"]["revision"].as_str().unwrap(),
        &[&short],
    );
    assert_contains(&world.run("pawl resume gitrepository app").stderr(), &[&commit]);
    assert_contains(&world.run("flux events --for GitRepository/app").stdout(), &["NewArtifact"]);

    world.apply("{apiVersion: source.toolkit.fluxcd.io/v1, kind: ExternalArtifact, metadata: {name: theirs}, spec: {}}");
    assert_contains(&world.run("pawl get externalartifacts").stdout(), &["theirs"]);
    assert_contains(
        &world.run("pawl reconcile externalartifact theirs").failure(),
        &["takes no requests"],
    );
}
