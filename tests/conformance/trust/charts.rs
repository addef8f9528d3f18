//! Charts that `helm package --sign` or cosign has signed.

use std::sync::atomic::{AtomicBool, Ordering};

use super::cosign::{Cosign, Format};
use super::{MISSING, OTHER_CONTENT, OTHER_KEY};
use crate::support::http::Request;
use crate::support::{Bench, Registry, Repository, World, assert_contains};

const CHART: &str = "HelmChart";
const KEYRING: &str = "pawl.dev/keyring-secret: keyring";

/// Adds a signed version of the chart `objects` to the world's repository.
fn package(bench: &Bench, world: &World, key: &str, version: &str) {
    let (chart, folder) = (Repository::source("objects"), world.repository.file(""));
    bench.run(&format!(
        "gpg --export-secret-keys >secring.gpg
         helm package {chart:?} --version {version} --sign --key {key}@pawl.test --keyring secring.gpg -d {folder:?}
         helm repo index {folder:?}"
    ));
}

fn keys(world: &World) -> (Bench, String) {
    let bench = Bench::new();
    let [good, _] = ["good", "other"].map(|name| bench.gpg_key(name, "rsa2048"));
    // The binary keyring that Helm itself takes.
    bench.run("gpg --export good@pawl.test >good.gpg");
    world.secret("keyring", &[("pubring.gpg", std::fs::read(bench.file("good.gpg")).unwrap())]);
    (bench, good)
}

#[test]
fn a_release_takes_only_a_chart_whose_prov_file_a_trusted_key_has_signed() {
    let world = World::new();
    let ((bench, good), chart) = (keys(&world), format!("{}-app", world.namespace));
    world.release("app", "chart: {spec: {version: '*'}}");
    world.ready("app");
    world.annotate("HelmRelease", "app", KEYRING);
    assert_contains(&world.unready("app", "SourceNotReady"), &[MISSING, "objects-1.0.0.tgz"]);
    package(&bench, &world, "good", "1.1.0");
    world.refresh_index();
    world.accepts(CHART, &chart, &good);
    world.ready_at("app", 2);

    let refuses = |words: &[&str]| {
        world.refresh_index();
        assert_eq!(world.refuses(CHART, &chart, words), "1.1.0");
    };
    package(&bench, &world, "other", "1.2.0");
    refuses(&[OTHER_KEY]);
    package(&bench, &world, "good", "1.3.0");
    world
        .repository
        .publish_edited("objects", "1.3.0", |it| std::fs::write(it.join("extra"), "x").unwrap());
    refuses(&[OTHER_CONTENT, "1.3.0"]);
    // With the new digest written into the signed text.
    let folder = world.repository.file("");
    bench.run(&format!("cd {folder:?}; sed -i \"s/sha256:.*/sha256:$(sha256sum <objects-1.3.0.tgz | cut -c-64)/\" objects-1.3.0.tgz.prov"));
    refuses(&[OTHER_CONTENT, "1.3.0"]);
    // An old, well signed chart that the index passes off as new.
    package(&bench, &world, "good", "0.9.0");
    Repository::replace_in(
        &world.repository.file("index.yaml"),
        "version: 0.9.0",
        "version: 1.4.0",
    );
    refuses(&[OTHER_CONTENT, "1.4.0"]);
    world.patch("Secret", "keyring", "stringData: {note: added}");
    refuses(&[OTHER_CONTENT, "1.4.0"]);
    assert_eq!(world.revisions("app").len(), 2);

    world.annotate("HelmRelease", "app", "pawl.dev/keyring-secret: null");
    world.until_object(CHART, &chart, |it| {
        it.is("Ready", "True") && it.condition("SourceVerified").is_null()
    });
    world.annotated_release(
        "other",
        KEYRING,
        &format!("{{chart: null, chartRef: {{kind: HelmChart, name: {chart}}}}}"),
    );
    assert_contains(world.stalled("other").message("Ready"), &["put it on a HelmChart"]);
}

#[test]
fn a_chart_in_a_registry_is_checked_by_cosign_and_by_its_prov_layer() {
    let Some(registry) = Registry::start() else { return };
    let world = World::new();
    let (cosign, (bench, good), chart) =
        (Cosign::new(&world), keys(&world), format!("{}-app", world.namespace));
    world.source(
        "HelmRepository",
        "registry",
        &format!("type: oci, insecure: true, url: '{}'", registry.url("charts")),
    );
    let unsigned = registry.push_chart(&world.repository, "1.0.0");
    let verify = "verify: {provider: cosign, secretRef: {name: keys}}";
    world.release(
        "app",
        &format!("chart: {{spec: {{version: '*', sourceRef: {{name: registry}}, {verify}}}}}"),
    );
    assert_contains(&world.unready("app", "SourceNotReady"), &[MISSING, &unsigned]);
    assert!(world.revisions("app").is_empty());
    cosign.sign(Format::Tag, "good", &registry, &format!("charts/objects@{unsigned}"));
    world.accepts(CHART, &chart, "good.pub");
    world.ready("app");

    world.annotate("HelmRelease", "app", KEYRING);
    assert_contains(&world.unready("app", "SourceNotReady"), &[MISSING, "objects-1.0.0.tgz"]);
    package(&bench, &world, "good", "1.1.0");
    let signed = registry.push_chart(&world.repository, "1.1.0");
    cosign.sign(Format::Bundle, "good", &registry, &format!("charts/objects@{signed}"));
    assert_contains(world.accepts(CHART, &chart, "good.pub").message("SourceVerified"), &[&good]);
    world.ready_at("app", 2);

    // The tag moves to an unsigned chart once its manifest has been fetched.
    world.repository.publish("objects", "0.1.0");
    registry.push_chart(&world.repository, "0.1.0");
    let has_moved = AtomicBool::new(false);
    registry.server.intercept(move |request, usual| {
        let is_tag = request.path.ends_with("/manifests/1.1.0");
        match is_tag && has_moved.swap(true, Ordering::Relaxed) {
            true => {
                usual(&Request { path: request.path.replace("1.1.0", "0.1.0"), ..request.clone() })
            }
            false => usual(request),
        }
    });
    world.source(CHART, "moving", &format!("chart: objects, version: 1.1.0, sourceRef: {{kind: HelmRepository, name: registry}}, {verify}"));
    let archive = std::fs::read(world.repository.file("objects-1.1.0.tgz")).unwrap();
    assert!(world.artifact(&world.fetched(CHART, "moving")) == archive);

    world.source(
        CHART,
        "plain",
        &format!("chart: objects, sourceRef: {{kind: HelmRepository, name: charts}}, {verify}"),
    );
    world.refuses(CHART, "plain", &["needs a chart in an OCI registry"]);
}
