use pawl_chart::Values;

use crate::fixture::{Fixture, chart_yaml};

fn family() -> Fixture {
    let top = "dependencies:\n\
        - {name: a, version: 1.x, condition: 'a.use,useA', tags: [front, back]}\n\
        - {name: a, version: 1.x, alias: twin, tags: [back]}\n\
        - {name: b, version: 2.x, alias: mismatched, condition: useB}";
    let a = "dependencies: [{name: leaf, version: '*', condition: leaf.use, tags: [deep]}]";
    Fixture::new()
        .chart("", top, "global: {from: top}")
        .chart("charts/a/", a, "global: {from: a, own: a}")
        .chart("charts/a/charts/leaf/", "", "use: ~")
        .chart("charts/b/", "", "k: v")
        .file("crds/top.YAML", "kind: {{ not a template }}\n")
        .file("charts/a/crds/a.json", "{}")
        .file("charts/a/crds/README.md", "")
}

#[test]
fn conditions_and_tags_choose_as_in_helm() {
    let fixture = family();
    for values in [
        "",
        "tags: {back: false}",
        "tags: {back: false, front: true, deep: false}",
        "{tags: {front: true}, useA: false, useB: false}",
        "{a: {use: true}, useA: false}",
        "{a: {use: text, leaf: {use: false}}, useA: true}",
        "{twin: {leaf: {use: false}, global: {own: twin}}, global: {from: null}}",
    ] {
        fixture.assert_renders_as_helm(values);
    }
    fixture.assert_refused_as_by_helm("twin: text", "subchart twin must be a map");
}

#[test]
fn crds_follow_the_enabled_subcharts() {
    let values = Values::from_yaml(b"useA: false").unwrap();
    let crds = family().load().unwrap().crds(&values).unwrap();
    let paths: Vec<_> = crds.iter().map(|crd| &crd.path).collect();
    assert_eq!(paths, ["top/crds/top.YAML", "top/charts/twin/crds/a.json"]);
}

#[test]
fn a_parent_without_a_list_of_dependencies_leaves_all_below_it_on() {
    for list in ["", "dependencies: []"] {
        let fixture = family().file("Chart.yaml", chart_yaml("top", list));
        fixture.assert_renders_as_helm("a: {leaf: {use: false}}");
    }
}

#[test]
fn exports_are_imported() {
    let metadata = "dependencies: [{name: a, version: '*', import-values: [e, absent]}]";
    Fixture::new()
        .chart("", metadata, "kept: top")
        .chart("charts/a/", "", "exports: {e: {kept: a, added: {x: 1}}}")
        .assert_renders_as_helm("added: {z: 2}");
}

#[test]
fn definitions_and_changes_follow_helms_order() {
    let define = |text| format!(r#"{{{{ define "d" }}}}{text}{{{{ end }}}}"#);
    let note = r#"{{ $_ := set .Release "Seen" (cat .Release.Seen .Template.Name) }}
# {{ .Release.Seen }} {{ include "d" . }}"#;
    Fixture::template(note)
        .file("templates/a.yaml", note)
        .file("templates/z/deep.yaml", note)
        .file("templates/_a.tpl", define("a"))
        .file("templates/_b.tpl", define("b"))
        .chart("charts/app/", "", "")
        .file("charts/app/templates/t.yaml", note)
        .chart("charts/lib/", "type: library", "")
        .file("charts/lib/templates/_d.tpl", define("lib"))
        .file("charts/lib/templates/unused.yaml", "{{ broken")
        .assert_renders_as_helm("");
}
