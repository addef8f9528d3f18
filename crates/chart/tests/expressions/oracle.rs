//! Renders small templates with pawl and with `helm`, and reports where they disagree.

use std::fs;
use std::path::Path;
use std::process::Command;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use pawl_chart::{Capabilities, Chart, Offline, RenderOptions, Values};
use tempfile::TempDir;

const VALUES: &str = include_str!("values.yaml");
const MARK: &str = "# case ";

/// What a template printed, or why it failed.
pub(crate) type Outcome = Result<Vec<u8>, String>;

/// A chart in which each case is a partial of its own, printed in base64 so that every byte counts.
/// A case sees Helm's objects, and as `.v` a copy of the values that it may change.
fn chart(cases: &[(usize, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    let write = |name: &str, text: &str| fs::write(folder.path().join(name), text).unwrap();
    fs::create_dir(folder.path().join("templates")).unwrap();
    write("Chart.yaml", "apiVersion: v2\nname: oracle\nversion: 1.0.0\n");
    write("values.yaml", VALUES);
    let mut all = String::new();
    for (id, text) in cases {
        write(&format!("templates/_{id}.case"), text);
        let context = r#"(merge (dict "v" (deepCopy .Values.AsMap)) .)"#;
        all += &format!(
            "{MARK}{id} [{{{{ include \"oracle/templates/_{id}.case\" {context} | b64enc }}}}]\n"
        );
    }
    write("templates/all.yaml", &all);
    folder
}

fn outputs(manifest: &str) -> impl Iterator<Item = (usize, Vec<u8>)> {
    manifest.lines().filter_map(|line| {
        let (id, encoded) = line.strip_prefix(MARK)?.strip_suffix(']')?.split_once(" [")?;
        Some((id.parse().unwrap(), BASE64_STANDARD.decode(encoded).unwrap()))
    })
}

pub(crate) fn pawl(case: &str) -> Outcome {
    let options = RenderOptions {
        release_name: "demo",
        namespace: "default",
        revision: 1,
        is_upgrade: false,
        values: &Values::default(),
        capabilities: &Capabilities::default(),
        skip_schema_validation: false,
        version_override: None,
    };
    let chart = Chart::from_dir(chart(&[(0, case)]).path()).unwrap();
    let rendered = chart.render(&options, &Offline).map_err(|error| error.to_string())?;
    Ok(outputs(&rendered.manifests[0].text).next().unwrap().1)
}

fn run_helm(chart: &Path) -> Result<String, String> {
    let output = Command::new("helm")
        .args(["template", "demo", "--namespace", "default"])
        .arg(chart)
        .output();
    let output = output.expect("these tests need `helm` on PATH; `make test` puts it there");
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}

pub(crate) fn helm(case: &str) -> Outcome {
    Ok(outputs(&run_helm(chart(&[(0, case)]).path())?).next().unwrap().1)
}

/// Runs `helm` once for all the cases, and once more for each that it refuses.
fn helm_batch(mut cases: Vec<(usize, &str)>) -> Vec<(usize, Outcome)> {
    let mut outcomes = Vec::new();
    while !cases.is_empty() {
        match run_helm(chart(&cases).path()) {
            Ok(manifest) => {
                outcomes.extend(outputs(&manifest).map(|(id, output)| (id, Ok(output))));
                break;
            }
            Err(error) => {
                let refused =
                    cases.iter().position(|(id, _)| error.contains(&format!("/_{id}.case")));
                let (id, _) =
                    cases.remove(refused.unwrap_or_else(|| panic!("helm failed: {error}")));
                outcomes.push((id, Err(error)));
            }
        }
    }
    outcomes
}

/// Asserts that both print the same, or both fail. One failure ends a run of `helm`, so only the
/// first `max_refused` cases that pawl refuses are checked. Returns pawl's outcomes.
pub(crate) fn assert_agreement(cases: &[&str], max_refused: usize) -> Vec<Outcome> {
    let ours: Vec<Outcome> = cases.iter().map(|case| pawl(case)).collect();
    let (accepted, refused): (Vec<_>, Vec<_>) =
        cases.iter().copied().enumerate().partition(|(id, _)| ours[*id].is_ok());
    let accepted_count = accepted.len();
    let mut theirs = helm_batch(accepted);
    assert_eq!(theirs.len(), accepted_count, "helm's output lacks some cases");
    theirs.extend(refused.into_iter().take(max_refused).map(|(id, case)| (id, helm(case))));

    let show = |outcome: &Outcome| match outcome {
        Ok(output) => format!("\"{}\"", output.escape_ascii()),
        Err(error) => format!("error: {}", error.split_whitespace().collect::<Vec<_>>().join(" ")),
    };
    let differences: Vec<String> = theirs
        .iter()
        .filter(|(id, outcome)| outcome.as_ref().ok() != ours[*id].as_ref().ok())
        .map(|(id, outcome)| {
            format!("{}\n  pawl: {}\n  helm: {}", cases[*id], show(&ours[*id]), show(outcome))
        })
        .collect();
    assert!(
        differences.is_empty(),
        "{} cases differ:\n{}",
        differences.len(),
        differences.join("\n")
    );
    ours
}
