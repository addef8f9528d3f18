//! What templates see, and the functions that Helm adds.

use pawl_chart::{Capabilities, Host, HostError, Offline, RenderOptions, Values};
use serde_json::{Value, json};

use crate::fixture::{Fixture, assert_contains, chart_yaml, options, render};

/// Adds a template that shows the result of each pipeline.
fn showing(fixture: Fixture, pipelines: &[&str]) -> Fixture {
    let lines = pipelines.iter().map(|pipeline| format!("# {{{{ {pipeline} | toJson }}}}\n"));
    fixture.file("templates/t.yaml", lines.collect::<String>())
}

#[test]
fn the_built_in_objects_are_helms() {
    let metadata = "appversion: 1.10\nkeywords: [a, 1]\ndescription: \"two\\nlines\"\n\
        maintainers: [{Name: m}]\nannotations: {k: true}\ndependencies:\n\
        - {name: a, version: '*', alias: b, tags: [t], import-values: [x, {child: c, parent: p}]}";
    let fixture = Fixture::new().chart("", metadata, "m: {k: 1}").chart("charts/a/", "", "");
    let pipelines = [
        ".Chart",
        ".Chart.Annotations.absent",
        ".Release",
        ".Template",
        "keys . | sortAlpha",
        ".Subcharts.b.Chart",
        ".Subcharts.b.Values",
        ".Capabilities.KubeVersion",
        ".Capabilities.KubeVersion.GitVersion",
        ".Capabilities.APIVersions",
        r#".Capabilities.APIVersions.Has "apps/v1""#,
        r#".Capabilities.APIVersions.Has "apps/v1/Deployment""#,
        r#".Capabilities | toString | regexMatch "{v4[^}]*}}$""#,
        "list (typeOf .) (typeOf .Values) (typeOf .Files) (typeOf .Capabilities) (typeOf .Chart)",
        r#"list .Values.AsMap .Values.YAML (.Values.Table "m") (.Values.PathValue "m.k")"#,
    ];
    showing(fixture, &pipelines).assert_renders_as_helm("");
}

#[test]
fn files_are_helms() {
    let names = ["a.txt", "b.ini", "conf/c.ini", "conf/deep/d.ini", "conf/é-1.json", "crds/x.md"];
    let fixture =
        names.iter().fold(Fixture::new(), |f, name| f.file(name, format!("{name}\n\n2\n")));
    let globs = [
        "*",
        "**",
        "*.ini",
        "**.ini",
        "conf/*",
        "conf/**",
        "conf/**/*.ini",
        "?.???",
        "[ab].*",
        "[!a].*",
        "[a-b].ini",
        "{a,b}.*",
        "conf/*.{ini,json}",
        "{conf/{c,x}.ini,a*}",
        "a\\\\.txt",
        "[",
        "none",
        "",
    ];
    let globs = globs.map(|glob| format!(r#".Files.Glob "{glob}""#));
    let mut pipelines = vec![
        r#".Files.Get "a.txt""#,
        r#".Files.Get "templates/t.yaml""#,
        r#".Files.GetBytes "a.txt""#,
        r#".Files.Lines "a.txt""#,
        r#".Files.Lines "absent""#,
        r#"(.Files.Glob "conf/**").AsConfig"#,
        r#"(.Files.Glob "conf/**").AsSecrets"#,
        r#"(.Files.Glob "none").AsConfig"#,
        r#".Files.Glob "a*" | toYaml"#,
    ];
    pipelines.extend(globs.iter().map(String::as_str));
    showing(fixture, &pipelines).assert_renders_as_helm("");
}

#[test]
fn converters_report_failure_in_their_result() {
    let pipelines = [
        r#"fromYaml "a: b: c""#,
        r#"fromYaml "a: 1\nb: *c""#,
        r#"fromYaml "- a""#,
        r#"fromYaml "text""#,
        r#"fromYaml """#,
        r#"fromYamlArray "a: 1""#,
        r#"fromYamlArray "~""#,
        r#"fromJson "[1]""#,
        r#"fromJson "null""#,
        r#"fromJson "{""#,
        r#"fromJsonArray "true""#,
        r#"fromJsonArray "null""#,
        r#"toYaml "a\x7f""#,
        r#"toYaml "a \u0085 b""#,
        r#"toYaml "\xff""#,
        r#"toYaml (dict "<<" 1)"#,
        r#"toYaml (float64 "inf")"#,
        r#"toYamlPretty (dict "a" (list 1000000.0 1.5 2 nil) "<<" "<<")"#,
        r#"toToml (dict "a" (list nil))"#,
        r#"toToml (list (dict))"#,
        r#"toToml "text""#,
        r#"fromToml "a = 1\nb = [1.5, 'x']\n[[t]]\nk.l = true""#,
        r#"hasKey (fromToml "a =") "Error""#,
    ];
    showing(Fixture::new(), &pipelines).assert_renders_as_helm("");
}

#[test]
fn a_missing_value_is_removed_late() {
    let source = r#"{{ define "d" }}{{ .x }}{{ end }}
# {{ include "d" dict | len }} {{ tpl "{{ .x }}" dict | len }} a<no value>b{{ .Values.x }}"#;
    Fixture::template(source).assert_renders_as_helm("");
}

#[test]
fn required_takes_false_but_not_empty_text() {
    let fixture = Fixture::template(r#"# {{ required "give x" .Values.x }}"#);
    fixture.assert_renders_as_helm("x: false");
    fixture.assert_refused_as_by_helm("x: ''", "give x");
    fixture.assert_refused_as_by_helm("", "top/templates/t.yaml:1:");
}

#[test]
fn the_environment_is_out_of_reach() {
    Fixture::template(r#"# {{ env "HOME" }}"#).assert_refused_as_by_helm("", "env");
}

struct Cluster;

impl Host for Cluster {
    fn lookup(
        &self,
        api_version: &str,
        kind: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Value>, HostError> {
        match (api_version, kind, namespace, name) {
            ("v1", "Secret", "ns", "db") => {
                Ok(Some(json!({"data": {"key": "cw=="}, "count": 1_000_000})))
            }
            ("v1", "Secret", ..) => Ok(None),
            _ => Err("forbidden".into()),
        }
    }

    fn fetch_schema(&self, url: &str) -> Result<Vec<u8>, HostError> {
        Offline.fetch_schema(url)
    }
}

#[test]
fn lookup_asks_the_host() {
    let run =
        |source| render(&Fixture::template(source).load().unwrap(), &Values::default(), &Cluster);
    let source = r#"{{ $s := lookup "v1" "Secret" "ns" "db" }}
# {{ $s.data.key }} {{ $s.count }} {{ lookup "v1" "Secret" "ns" "other" }}"#;
    assert_eq!(run(source).unwrap().manifests[0].text, "# cw== 1000000 map[]");
    assert_contains(&run(r#"{{ lookup "v1" "Pod" "" "" }}"#).unwrap_err().to_string(), "forbidden");
}

#[test]
fn options_reach_the_templates() {
    let source = "# {{ .Chart.Version }} {{ .Release.Revision }} {{ .Release.IsInstall }} \
        {{ .Capabilities.KubeVersion.Minor }} {{ .Capabilities.APIVersions }}";
    let cluster = Capabilities::new("v1.30.4-eks-1", vec!["x/v1".to_owned()]).unwrap();
    let (values, cluster) = (Values::default(), cluster.with_major_minor("1", "30+"));
    let options = RenderOptions {
        revision: 7,
        is_upgrade: true,
        version_override: Some("1.0.0+abc"),
        ..options(&values, &cluster)
    };
    let rendered = Fixture::template(source).load().unwrap().render(&options, &Offline).unwrap();
    assert_eq!(rendered.manifests[0].text, "# 1.0.0+abc 7 false 30+ [x/v1]");
}

#[test]
fn a_vendor_suffix_is_a_prerelease_only_for_a_live_cluster() {
    let fixture = Fixture::new().file("Chart.yaml", chart_yaml("top", "kubeVersion: '>=1.21'"));
    assert!(fixture.helm(b"", &["--kube-version", "1.30.4-eks-1"]).is_ok());
    let chart = fixture.load().unwrap();
    let run =
        |cluster: Capabilities| chart.render(&options(&Values::default(), &cluster), &Offline);
    assert!(run(Capabilities::default().with_kube_version("1.30.4-eks-1").unwrap()).is_ok());
    let error = run(Capabilities::new("v1.30.4-eks-1", Vec::new()).unwrap()).unwrap_err();
    assert_contains(
        &error.to_string(),
        ">=1.21 which is incompatible with Kubernetes v1.30.4-eks-1",
    );
}

#[test]
fn one_render_cannot_change_the_next() {
    let source = r#"# {{ .Values.m.n }}{{ $_ := set .Values.m "n" "changed" }}"#;
    let chart = Fixture::template(source).file("values.yaml", "m: {'n': first}").load().unwrap();
    for _ in 0..2 {
        assert_eq!(
            render(&chart, &Values::default(), &Offline).unwrap().manifests[0].text,
            "# first"
        );
    }
}
