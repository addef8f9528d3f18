use std::io::{self, Write};
use std::os::unix::fs::symlink;

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use pawl_chart::{Capabilities, Chart, Offline, RenderOptions, Values};

use crate::fixture::{Fixture, archive, assert_contains, chart_yaml, options, render};

const LIST_FILES: &str = "{{ range $name, $_ := .Files }}\n# {{ $name }}{{ end }}";

#[test]
fn helmignore_applies_as_in_helm() {
    let names =
        ["a.txt", "b.md", "tmp/c.txt", "docs/tmp", "docs/a.txt", "docs/x/d.md", "templates/.swap"];
    for rules in
        ["", "\u{feff}*.md\r\n# c\r\n", "tmp/", "/a.txt", "docs/*.txt\n[^a].txt", "x", "!*[!x]*"]
    {
        let fixture =
            names.iter().fold(Fixture::template(LIST_FILES), |f, name| f.file(name, "{{ bad"));
        let fixture = fixture.file(".helmignore", rules);
        if rules.starts_with('!') {
            fixture.assert_refused_as_by_helm("", "Chart.yaml: the file is missing");
        } else {
            fixture.assert_renders_as_helm("");
        }
    }
    for bad in ["docs/**", "[a"] {
        Fixture::new().file(".helmignore", bad).assert_refused_as_by_helm("", bad);
    }
}

#[test]
fn special_files_are_sorted_out_as_in_helm() {
    for api_version in ["", "apiVersion: v2"] {
        Fixture::template(&format!("\u{feff}# {{{{ .Chart.APIVersion }}}}{LIST_FILES}"))
            .file("Chart.yaml", format!("{api_version}\nname: top\nversion: 1.2"))
            .file("requirements.yaml", "dependencies: [{name: a, version: 1.x, alias: b}]")
            .file("requirements.lock", "digest: x")
            .file("Chart.lock", "digest: x")
            .file("values.schema.json", "{}")
            .file("charts/a.tgz.prov", "")
            .file("charts/_notes/readme", "")
            .file("charts/.keep", "")
            .chart("charts/a/", "", "")
            .assert_renders_as_helm("");
    }
}

#[test]
fn bad_metadata_is_refused() {
    let cases = [
        ("version: 1.0.0".to_owned(), "name"),
        ("{name: ../up, version: 1.0.0}".to_owned(), "\"../up\""),
        ("{name: a, version: latest}".to_owned(), "\"latest\""),
        ("{name: [a], version: 1.0.0}".to_owned(), "where a string belongs"),
        ("{apiVersion: v9, name: a, version: 1.0.0}".to_owned(), "\"v9\""),
        (chart_yaml("a", "type: plugin"), "application or library"),
        (chart_yaml("a", "type: library"), "not installable"),
        (chart_yaml("a", "a: b: c"), "Chart.yaml: line 4"),
        (chart_yaml("a", "dependencies: [{name: b, alias: ../c}]"), "alias"),
        (chart_yaml("a", "dependencies: [{name: b}, {name: c, alias: b}]"), "more than one"),
        (chart_yaml("a", "dependencies: [{name: b}]"), "missing in charts/: b"),
    ];
    for (metadata, message) in cases {
        Fixture::new().file("Chart.yaml", metadata).assert_refused_as_by_helm("", message);
    }
    Fixture::new()
        .file("charts/README.md", "")
        .assert_refused_as_by_helm("", "in charts/README.md");
}

#[test]
fn a_bad_release_name_is_refused() {
    let chart = Fixture::new().load().unwrap();
    let (values, capabilities) = (Values::default(), Capabilities::default());
    for release_name in ["", "Upper", "a..b", "-a", &"a".repeat(54)] {
        let options = RenderOptions { release_name, ..options(&values, &capabilities) };
        assert_contains(&chart.render(&options, &Offline).unwrap_err().to_string(), "release name");
    }
}

#[test]
fn a_packed_subchart_renders_as_in_helm() {
    let metadata = chart_yaml("a", "");
    let packed = archive([
        ("a/Chart.yaml", metadata.as_bytes()),
        ("a\\templates\\t.yaml", LIST_FILES.as_bytes()),
        ("a/./x/../kept.txt", b""),
    ]);
    Fixture::new().file("charts/a-1.0.0.tgz", packed).assert_renders_as_helm("");
}

#[test]
fn damage_after_the_end_of_an_archive_is_not_seen() {
    let metadata = chart_yaml("a", "");
    let whole = archive([("a/Chart.yaml", metadata.as_bytes()), ("a/templates/t.yaml", b"a: b")]);
    let mut unfinished = GzEncoder::new(Vec::new(), Compression::fast());
    io::copy(&mut GzDecoder::new(&*whole), &mut unfinished).unwrap();
    unfinished.flush().unwrap();
    let block_of_no_known_type = b"\x07garbage";
    let damaged = [&unfinished.get_ref()[..], block_of_no_known_type].concat();
    Fixture::new().file("charts/a-1.0.0.tgz", damaged).assert_renders_as_helm("");
}

#[test]
fn archive_paths_cannot_escape() {
    let metadata = chart_yaml("a", "");
    for path in ["a/../x", "a/b/../../../x", "a//etc/x", "a/c:/x", "a\\..\\x", "loose", "a/."] {
        let packed = archive([("a/Chart.yaml", metadata.as_bytes()), (path, b"")]);
        assert_contains(
            &Chart::from_archive(&packed).unwrap_err().to_string(),
            "outside the chart",
        );
    }
}

#[test]
fn a_damaged_archive_is_an_error() {
    let metadata = chart_yaml("a", "");
    let packed = archive([("a/Chart.yaml", metadata.as_bytes())]);
    for bytes in [&b"apiVersion: v2"[..], &packed[..packed.len() / 3]] {
        assert_contains(
            &Chart::from_archive(bytes).unwrap_err().to_string(),
            "not a valid chart archive",
        );
    }
    assert!(Chart::from_archive(b"").is_err());
}

#[test]
fn links_stay_within_the_boundary() {
    let checkout = Fixture::new()
        .file("shared.txt", "shared")
        .file("app/Chart.yaml", chart_yaml("app", ""))
        .file("app/templates/NOTES.txt", r#"{{ .Files.Get "link" }}"#);
    let app = checkout.path().join("app");
    symlink("../shared.txt", app.join("link")).unwrap();
    assert_contains(
        &Chart::from_dir(&app).unwrap_err().to_string(),
        "link: a symbolic link leads out",
    );
    let chart = Chart::from_dir_within(&app, checkout.path()).unwrap();
    assert_eq!(render(&chart, &Values::default(), &Offline).unwrap().notes, "shared");

    symlink(".", app.join("loop")).unwrap();
    assert!(Chart::from_dir_within(&app, checkout.path()).is_err());
}

#[test]
fn the_size_covers_subcharts() {
    let fixture =
        Fixture::new().chart("charts/a/", "", "").file("charts/a/data", vec![b'x'; 100_000]);
    assert!((100_000..120_000).contains(&fixture.load().unwrap().size()));
}
