use std::path::Path;

use pawl_chart::{Chart, Offline, Values};
use serde_json::json;

use crate::fixture::{Fixture, assert_contains, chart_yaml, render};

fn chart(source: &str) -> Fixture {
    let metadata = chart_yaml("top", "annotations: {pawl.dev/engine: handlebars}");
    Fixture::new().file("Chart.yaml", metadata).file("templates/NOTES.txt", source)
}

const VALUES: &str =
    "{size: 2, none: [], rows: [{title: a}, {title: b}], map: {x: 1.5}, text: '{{Release.Name}}'}";

#[test]
fn the_sample_chart_renders() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../charts-testdata/handlebars");
    let rendered =
        render(&Chart::from_dir(&folder).unwrap(), &Values::default(), &Offline).unwrap();
    let [config, service] =
        [0, 1].map(|i| pawl_yaml::to_json(rendered.manifests[i].text.as_bytes()).unwrap());
    let data = json!({"greeting": "<hello> & welcome", "maxBytes": "1000000", "color": "BLUE", "size": "LARGE"});
    assert_eq!(config["data"], data);
    assert_eq!(config["metadata"]["labels"]["app.kubernetes.io/version"], "2.4");
    assert_eq!(service["spec"]["ports"][1], json!({"name": "metrics", "port": 9090}));
}

#[test]
fn blocks_paths_and_helpers_work() {
    let cases = [
        (
            "{{#each Values.rows}}{{@index}}{{title}}{{../Values.size}}{{#unless @last}},{{/unless}}{{/each}}",
            "0a2,1b2",
        ),
        ("{{#each Values.map}}{{@key}}={{this}} {{@root.Release.Name}}{{/each}}", "x=1.5 demo"),
        ("{{#each Values.none}}x{{else}}empty{{/each}}", "empty"),
        ("{{#with Values.map as |m|}}{{m.x}} {{x}} {{this.m}}{{/with}}", "1.5 1.5 "),
        (
            "{{#if (eq Values.size 1)}}one{{else if (gt Values.size 1.5)}}more{{else}}less{{/if}}",
            "more",
        ),
        ("{{and Values.size (or Values.absent.deep 'b')}} {{not true}}", "b false"),
        (
            "{{Values.rows.[1].title}} {{lookup Values.map 'x'}} {{len (lookup 'v1' 'Pod' '' '')}}",
            "b 1.5 0",
        ),
        (
            "{{repeat Values.size '<&'}} {{add Values.size 1}} {{default 'd' Values.absent}}",
            "<&<& 3 d",
        ),
        ("{{tpl Values.text this}} {{len (uuidv4)}}", "demo 36"),
        (
            "{{method Files 'Get' 'a.txt'}} {{method Capabilities.APIVersions 'Has' 'v1'}}",
            "file true",
        ),
        ("{{Capabilities.KubeVersion.Major}} {{Template.Name}}", "1 top/templates/NOTES.txt"),
        (
            "a {{~Values.absent~}} b{{! comment }}. \\{{c}} {{{{raw}}}}{{d}}{{{{/raw}}}}",
            "ab. {{c}} {{d}}",
        ),
        ("top:\n  {{> pair Values.map w='!'}}\nend", "top:\n  x: 1.5\n  w: !\nend"),
        ("{{upper (include 'pair' Values.map)}}", "X: 1.5\nW: \n"),
        ("{{include 'lib.name' this}}", "from Go: demo"),
    ];
    for (source, expected) in cases {
        let fixture = chart(source)
            .file("a.txt", "file")
            .file("templates/_pair.hbs", "x: {{x}}\nw: {{w}}\n")
            .file("charts/lib/Chart.yaml", chart_yaml("lib", "type: library"))
            .file(
                "charts/lib/templates/_name.tpl",
                r#"{{ define "lib.name" }}from Go: {{ .Release.Name }}{{ end }}"#,
            );
        assert_eq!(fixture.render(VALUES).unwrap().notes, expected, "{source}");
    }
}

#[test]
fn errors_give_the_place_and_the_chain() {
    let fixture = chart("\n{{#if true}}\n{{> check}}\n{{/if}}")
        .file("templates/_check.hbs", "a\nb {{required 'give x' x}}");
    assert_eq!(
        fixture.error(""),
        "top/templates/_check.hbs:2:3: give x\n  included from top/templates/NOTES.txt:3:1"
    );
    assert_contains(&chart("\n\n{{#if}").error(""), "NOTES.txt:3:");
    assert_contains(&chart("{{nonsense 1}}").error(""), "\"nonsense\" not defined");
    assert_contains(&chart("{{> absent}}").error(""), "no partial \"absent\"");
    assert_contains(&chart("{{#> layout}}x{{/layout}}").error(""), "not supported");
}

#[test]
fn an_unknown_engine_is_refused() {
    let metadata = chart_yaml("top", "annotations: {pawl.dev/engine: jinja}");
    assert_contains(&Fixture::new().file("Chart.yaml", metadata).error(""), "\"jinja\"");
}

#[test]
fn limits_apply() {
    let cases = [
        ("{{> again}}".to_owned(), "nesting limit"),
        ("{{tpl Values.again this}}".to_owned(), "nesting limit"),
        ("{{#each (until 99999)}}{{repeat 9999999 'x'}}{{/each}}".to_owned(), "limit"),
        (format!("{{{{not {}1{}}}}}", "(not ".repeat(1_000), ")".repeat(1_000)), "NOTES.txt:1:"),
        (format!("{{{{not {}}}}}", "[".repeat(1_000)), "NOTES.txt:1:"),
        ("{{#if a}}".repeat(2_000), "NOTES.txt:1:"),
        (format!("{{{{#if a}}}}{}{{{{/if}}}}", "{{else if a}}".repeat(300)), "nesting limit"),
        ("{{a}}".repeat(2_001), "limit of 4000 `{`"),
    ];
    for (source, message) in cases {
        let fixture = chart(&source).file("templates/_again.hbs", "{{> again}}");
        assert_contains(&fixture.error("again: '{{tpl Values.again this}}'"), message);
    }
}
