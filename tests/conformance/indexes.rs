//! How a HelmRepository fetches its index.

use std::io::Write;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::support::http::Response;
use crate::support::{World, assert_contains, sha256};

const KIND: &str = "HelmRepository";

#[test]
fn an_unchanged_index_is_not_sent_again_unless_it_is_lost() {
    let world = World::new();
    for (given, asked, value) in [
        ("etag", "if-none-match", r#"W/"one""#),
        ("last-modified", "if-modified-since", "Tue, 01 Jan 2030 00:00:00 GMT"),
    ] {
        let server = &world.repository.server;
        server.intercept(move |request, usual| match request.header(asked) {
            Some(known) if known == value => Response::bare(304),
            _ => usual(request).with(given, value),
        });
        world.fetched(KIND, "charts");
        let first = world.request(KIND, "charts", &[]);
        world.controller.restart();
        let second = world.request(KIND, "charts", &[]);
        assert_eq!(server.requests().pop().unwrap().header(asked), Some(value));
        assert!(second.is("Ready", "True") && second.revision() == first.revision());

        std::fs::remove_dir_all(world.controller.storage()).unwrap();
        assert_eq!(
            world.artifact(&world.request(KIND, "charts", &[])),
            std::fs::read(world.repository.file("index.yaml")).unwrap()
        );
    }
}

#[test]
fn a_server_that_asks_for_a_pause_gets_it() {
    // The first pause fits into the timeout, and the second has to outlast the pass.
    for timeout in ["60s", "3s"] {
        let (world, times) = (World::new(), Arc::new(Mutex::new(Vec::new())));
        world.fetched(KIND, "charts");
        let noted = times.clone();
        world.repository.server.intercept(move |request, usual| {
            let mut times = noted.lock().unwrap();
            times.push(Instant::now());
            if times.len() == 1 {
                Response::bare(429).with("retry-after", "2")
            } else {
                usual(request)
            }
        });
        world.patch(KIND, "charts", &format!("spec: {{timeout: {timeout}}}"));
        world.fetched(KIND, "charts");
        let times = times.lock().unwrap();
        assert!(times[1] - times[0] >= Duration::from_secs(2));
        assert_eq!(world.controller.log().contains("429 Too Many Requests"), timeout == "3s");
    }
}

#[test]
fn an_index_may_be_json_and_may_point_to_a_registry() {
    let Some(registry) = crate::support::Registry::start() else { return };
    let world = World::new();
    world.repository.publish("objects", "1.1.0");
    registry.push_chart(&world.repository, "1.1.0");
    let index = world.repository.file("index.yaml");
    world.run(&format!("helm repo index --json {}", index.parent().unwrap().display())).stdout();
    crate::support::Repository::replace_in(
        &index,
        "objects-1.1.0.tgz",
        &registry.url("charts/objects:1.1.0"),
    );
    world.patch(KIND, "charts", "spec: {insecure: true}");
    world.release("app", "{}");
    assert_contains(world.ready("app").message("Ready"), &["objects@1.1.0"]);
    assert!(registry.server.requests().iter().any(|it| it.path.contains("/blobs/")));
}

/// `PAWL_TEST_INDEX_MEGABYTES` sets another size than 60, and the figures are printed.
#[test]
fn a_huge_index_is_parsed_once_for_twenty_releases_in_less_memory_than_its_size() {
    let megabytes = std::env::var("PAWL_TEST_INDEX_MEGABYTES").map_or(60, |it| it.parse().unwrap());
    let (world, size) = (World::new(), megabytes * 1_000_000);
    world.fetched(KIND, "charts");
    let real = std::fs::read_to_string(world.repository.file("index.yaml")).unwrap();
    let (head, tail) = real.split_once("entries:\n").unwrap();
    let (mut text, words) =
        (format!("{head}entries:\n").into_bytes(), "A chart that does many things. ".repeat(25));
    for n in 0.. {
        let (chart, version, digest) = (n / 500, n % 500, &sha256(n.to_string().as_bytes())[7..]);
        if text.len() >= size {
            break;
        } else if version == 0 {
            writeln!(text, "  chart-{chart}:").unwrap();
        }
        let url = format!("https://charts.pawl.test/stable/chart-{chart}-1.{version}.0.tgz");
        writeln!(text, "  - description: {words}\n    digest: {digest}\n    name: chart-{chart}\n    urls:\n    - {url}\n    version: 1.{version}.0").unwrap();
    }
    text.extend(tail.as_bytes());
    std::fs::write(world.repository.file("index.yaml"), &text).unwrap();

    let (before, began) = (world.controller.peak_memory(), Instant::now());
    let revision = world.request(KIND, "charts", &[]).revision().to_owned();
    assert_eq!(revision, sha256(&text));
    println!(
        "the index took {:?} and {} MB",
        began.elapsed(),
        (world.controller.peak_memory() - before) / 1_000_000
    );
    let names: Vec<_> = (0..20).map(|n| format!("app{n}")).collect();
    names.iter().for_each(|name| world.release(name, "{}"));
    names.iter().for_each(|name| _ = world.ready(name));
    world.refresh_index();
    let log = world.controller.log();
    assert_eq!(
        log.lines()
            .filter(|line| line.contains("parsing an index") && line.contains(&revision))
            .count(),
        1
    );
    let added = world.controller.peak_memory() - before;
    println!("with the releases it took {} MB", added / 1_000_000);
    assert!(added < size, "it took {added} bytes");
}
