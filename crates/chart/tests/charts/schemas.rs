use std::sync::Mutex;

use pawl_chart::{Capabilities, Error, Host, HostError, Offline, RenderOptions, Values};
use serde_json::{Value, json};

use crate::fixture::{Fixture, assert_contains, options, render};

fn with_schema(schema: &Value) -> Fixture {
    Fixture::new().file("values.schema.json", schema.to_string())
}

#[test]
fn verdicts_are_helms() {
    let draft = |name: &str| format!("http://json-schema.org/{name}schema#");
    let of_v = |draft: String, rule: Value| json!({"$schema": draft, "properties": {"v": rule}, "definitions": {"s": {"type": "string"}}});
    let cases = [
        (of_v(draft("draft-04/"), json!({"type": "integer"})), "v: 1.0"),
        (of_v(draft(""), json!({"type": "integer"})), "v: 1.5"),
        (of_v(draft(""), json!({"$ref": "#/definitions/s", "minLength": 3})), "v: ab"),
        (of_v(draft("draft-07/"), json!({"$ref": "#/definitions/s", "minLength": 3})), "v: ab"),
        (of_v(draft("draft-07/"), json!({"format": "ipv4"})), "v: nonsense"),
        (of_v(draft(""), json!({"format": "ipv4"})), "v: nonsense"),
        (of_v(draft("draft-07/"), json!({"format": "uri"})), "v: ''"),
        (of_v(draft("draft-07/"), json!({"contentEncoding": "base64"})), "v: '!'"),
        (of_v(draft("draft-07/"), json!({"contentMediaType": "application/json"})), "v: '{'"),
        (of_v(draft(""), json!({"items": [{"type": "string"}]})), "v: [a]"),
        (of_v(draft(""), json!({"dependencies": {"a": ["b"]}})), "v: {a: 1}"),
        (of_v(draft(""), json!({"type": "strnig"})), ""),
        (of_v(draft(""), json!({"pattern": r"^[\w-.]+\/{{\z"})), "v: 'a-b/{{'"),
        (of_v(draft(""), json!({"pattern": r"^(?i)[[:alpha:]]\-\d$"})), "v: A-1"),
        (of_v(draft(""), json!({"pattern": "^(?!a)"})), "v: b"),
        (of_v(draft(""), json!({"$ref": "urn:example:anything"})), "v: 1"),
        (of_v(draft(""), json!({"$ref": "absent.json"})), "v: 1"),
        (json!({"$schema": "https://json-schema.org/draft-07/schema", "required": ["v"]}), "v: 1"),
        (json!({"properties": {"v": {"$id": "#/properties/v", "type": "string"}}}), "v: a"),
        (of_v(draft("draft-07/"), json!({"$id": "#/properties/v", "type": "string"})), "v: a"),
    ];
    let differing = cases.iter().filter_map(|(schema, values)| {
        let fixture = with_schema(schema);
        let (ours, helms) =
            (fixture.render(values).err(), fixture.helm(values.as_bytes(), &[]).err());
        (ours.is_some() != helms.is_some())
            .then(|| format!("{schema}\n  ours: {ours:?}\n  helm: {helms:?}\n"))
    });
    let differing: String = differing.collect();
    assert!(differing.is_empty(), "{differing}");
}

#[test]
fn violations_name_the_chart_and_the_path_but_no_value() {
    let schema = json!({"properties": {"db": {"properties": {"password": {"minLength": 20}}}}});
    let fixture = Fixture::new()
        .chart("charts/a/", "", "")
        .file("charts/a/values.schema.json", schema.to_string());
    let values = "a: {db: {password: hunter2}}";
    fixture.assert_refused_as_by_helm(values, "a: at '/db/password'");
    assert!(!fixture.error(values).contains("hunter2"));

    let (values, capabilities) =
        (Values::from_yaml(values.as_bytes()).unwrap(), Capabilities::default());
    let options = RenderOptions { skip_schema_validation: true, ..options(&values, &capabilities) };
    assert!(fixture.load().unwrap().render(&options, &Offline).is_ok());
}

/// Serves `N.json`, which refers to the next one up to `last`, which wants a string.
struct Server {
    last: usize,
    requests: Mutex<Vec<String>>,
}

impl Host for Server {
    fn lookup(&self, _: &str, _: &str, _: &str, _: &str) -> Result<Option<Value>, HostError> {
        Ok(None)
    }

    fn fetch_schema(&self, url: &str) -> Result<Vec<u8>, HostError> {
        self.requests.lock().unwrap().push(url.to_owned());
        let number: usize = url.split(['/', '.']).nth_back(1).unwrap().parse().unwrap();
        let next = json!({"$ref": format!("{}.json#/rule", number + 1)});
        let rule = if number == self.last { json!({"type": "string"}) } else { next };
        Ok(json!({"rule": rule}).to_string().into_bytes())
    }
}

#[test]
fn remote_documents_come_from_the_host() {
    let schema = json!({"properties": {"v": {"$ref": "http://localhost/1.json#/rule"}}});
    let chart = with_schema(&schema).load().unwrap();
    let run =
        |values: &str, host| render(&chart, &Values::from_yaml(values.as_bytes()).unwrap(), host);
    assert!(matches!(run("v: a", &Offline), Err(Error::RemoteSchema { .. })));

    let endless = Server { last: 0, requests: Mutex::default() };
    assert_contains(&run("v: a", &endless).unwrap_err().to_string(), "limit of 64 documents");

    let server = Server { last: 2, requests: Mutex::default() };
    run("v: a", &server).unwrap();
    assert_eq!(
        *server.requests.lock().unwrap(),
        ["http://localhost/1.json", "http://localhost/2.json"]
    );
    assert!(matches!(run("v: 1", &server), Err(Error::Violations(_))));
}

#[test]
fn local_files_are_out_of_reach() {
    let fixture = Fixture::new().file("other.json", "{}");
    let schema = json!({"$ref": format!("file://{}/other.json", fixture.path().display())});
    let error = fixture.file("values.schema.json", schema.to_string()).error("");
    assert_contains(&error, "may refer only to itself");
}

/// `count` definitions, each made by `link` from a reference to the next.
fn chain(count: usize, link: fn(Value) -> Value, last: Value) -> Fixture {
    let next = |n: usize| json!({"$ref": format!("#/$defs/{}", n + 1)});
    let links = (0..count).map(|n| (n.to_string(), link(next(n))));
    let definitions: Value = links.chain([(count.to_string(), last)]).collect();
    with_schema(&json!({"$ref": "#/$defs/0", "$defs": definitions}))
}

#[test]
fn a_schema_cannot_overflow_the_stack() {
    assert_contains(
        &chain(50_000, |next| json!({"allOf": [next]}), json!(true)).error(""),
        "limit",
    );
}

#[test]
fn a_schema_cannot_take_exponential_time() {
    // A long list makes each step dear, so that the limit comes soon.
    let last = json!({"required": ["absent"], "type": vec!["object"; 100_000]});
    assert_contains(
        &chain(60, |next| json!({"anyOf": [next, next]}), last).error(""),
        "step limit",
    );
}
