//! Past each limit comes an error that names it.

use pawl_chart::{Chart, MAX_ARCHIVE_BYTES};

use crate::fixture::{Fixture, archive, assert_contains, chart_yaml};

const MIB: usize = 1 << 20;

fn with_metadata<'a>(files: impl IntoIterator<Item = (&'a str, &'a [u8])>) -> Vec<u8> {
    let metadata: (_, &[u8]) = ("c/Chart.yaml", b"{apiVersion: v2, name: c, version: 1.0.0}");
    archive([metadata].into_iter().chain(files))
}

#[track_caller]
fn assert_refused(archive: &[u8], limit: &str) {
    assert_contains(&Chart::from_archive(archive).unwrap_err().to_string(), limit);
}

#[test]
fn sizes_are_limited() {
    assert_refused(&vec![0; MAX_ARCHIVE_BYTES + 1], "archive is larger than the limit of 50 MiB");
    let zeros = vec![0; 5 * MIB + 1];
    assert_refused(
        &with_metadata([("c/big", &zeros[..])]),
        "big is larger than the limit of 5 MiB",
    );
    assert_contains(&Fixture::new().file("big", &zeros).error(""), "limit of 5 MiB");
}

#[test]
fn packed_subcharts_share_the_unpacked_size() {
    let zeros = vec![0; 5 * MIB];
    let packed = with_metadata([("c/zeros", &zeros[..])]);
    let names: Vec<_> = (0..21).map(|index| format!("c/charts/{index}.tgz")).collect();
    assert_refused(
        &with_metadata(names.iter().map(|name| (&**name, &*packed))),
        "limit of 100 MiB",
    );
}

#[test]
fn files_and_paths_are_limited() {
    assert_refused(&with_metadata(std::iter::repeat_n(("c/f", &[][..]), 20_000)), "20000 files");
    assert_refused(&with_metadata([(&*"c/d".repeat(400), &[][..])]), "1024 bytes");
}

#[test]
fn subcharts_are_limited() {
    let nested =
        (0..17).fold(with_metadata([]), |inner, _| with_metadata([("c/charts/c.tgz", &*inner)]));
    assert_refused(&nested, "16 levels");

    let aliases: String =
        (0..40).map(|n| format!("\n- {{name: a, version: '*', alias: a{n}}}")).collect();
    let many = format!("dependencies:{aliases}");
    let fixture = Fixture::new().chart("", &many, "").chart("charts/a/", &many, "");
    assert_contains(&fixture.chart("charts/a/charts/a/", "", "").error(""), "1000 subcharts");
}

fn with_aliases(count: usize, values: &str) -> Fixture {
    let aliases: String =
        (0..count).map(|n| format!("\n- {{name: a, version: '*', alias: a{n}}}")).collect();
    Fixture::new().chart("", &format!("dependencies:{aliases}"), "").chart("charts/a/", "", values)
}

#[test]
fn aliases_cannot_multiply_work() {
    let wide = format!("list: [{}{{}}]", "0, ".repeat(100_000));
    assert_contains(
        &with_aliases(500, &wide).error(""),
        "merging the values exceeded the memory limit",
    );
    let fixture =
        (0..101).fold(with_aliases(500, ""), |f, n| f.file(&format!("charts/a/templates/{n}"), ""));
    assert_contains(&fixture.error(""), "50000 templates");
    let fixture = with_aliases(30, "").file("charts/a/crds/big.yaml", " ".repeat(4 * MIB));
    assert_contains(&fixture.error(""), "limit of 100 MiB");
}

#[test]
fn aliases_cannot_multiply_memory() {
    let description = format!("description: {}", "x".repeat(MIB));
    assert_contains(
        &with_aliases(500, "").chart("charts/a/", &description, "").error(""),
        "limit of 64 MiB",
    );
    let fixture = with_aliases(500, "").file("charts/a/templates/_big.tpl", " ".repeat(MIB));
    assert_contains(&fixture.error(""), "parsed templates are larger than the limit of 256 MiB");
}

#[test]
fn names_are_limited() {
    let fixture = Fixture::new().file("Chart.yaml", chart_yaml(&"a".repeat(251), ""));
    assert_contains(&fixture.error(""), "250 bytes");
}

#[test]
fn values_are_limited() {
    let refusal = |values: String| Fixture::new().file("values.yaml", values).error("");
    assert_contains(
        &refusal(format!("a: {}", "[".repeat(1000))),
        "values.yaml: line 1: nested deeper",
    );
    assert_contains(&refusal(format!("a: [{}]", "0,".repeat(500_000))), "500000 values");
    let doubling = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1));
    assert_contains(
        &refusal(format!("a0: &a0 x\n{}", doubling.collect::<String>())),
        "aliases expand",
    );
}

#[test]
fn a_table_imported_into_itself_is_refused() {
    let imports = "[{child: t, parent: x}, {child: t, parent: x.again}]";
    let metadata = format!("dependencies: [{{name: a, version: '*', import-values: {imports}}}]");
    let fixture = Fixture::new().chart("charts/a/", "", "t: {k: v}");
    assert_contains(
        &fixture.file("Chart.yaml", chart_yaml("top", &metadata)).error(""),
        "depth limit",
    );
}

#[test]
fn templates_are_limited() {
    let cyclic = r#"{{ $m := dict }}{{ $_ := set $m "m" $m }}"#;
    let cases = [
        (
            r#"{{ define "r" }}{{ include "r" . }}{{ end }}{{ include "r" . }}"#.to_owned(),
            "recursion limit",
        ),
        ("{{ tpl .Values.again . }}".to_owned(), "recursion limit"),
        ("{{ until 2000000000 }}".to_owned(), "memory limit"),
        (r#"{{ repeat 2000000000 "x" }}"#.to_owned(), "memory limit"),
        (
            r#"{{ $s := "x" }}{{ range until 64 }}{{ $s = print $s $s }}{{ end }}"#.to_owned(),
            "memory limit",
        ),
        (format!("{cyclic}{{{{ toYaml $m }}}}"), "depth limit"),
        (format!("{cyclic}{{{{ toYamlPretty $m }}}}"), "depth limit"),
        (format!("{cyclic}{{{{ toToml $m }}}}"), "depth limit"),
        (r#"{{ repeat 1000 "[" | fromYaml }}"#.to_owned(), "256 levels"),
        (r#"{{ repeat 17000000 "x" }}"#.to_owned(), "16 MiB"),
        (r#"{{ repeat 100001 "~\n---\n" }}"#.to_owned(), "100000 documents"),
    ];
    for (source, limit) in cases {
        assert_contains(
            &Fixture::template(&source).error("again: '{{ tpl .Values.again . }}'"),
            limit,
        );
    }
}
