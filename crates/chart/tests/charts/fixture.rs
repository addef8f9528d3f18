//! Builds a chart in a temporary folder, and renders it in both ways.

use std::fs;
use std::path::Path;
use std::process::Command;

use flate2::Compression;
use flate2::write::GzEncoder;
use pawl_chart::{
    Capabilities, Chart, Error, Host, Offline, RENDER_STACK_BYTES, RenderOptions, Rendered, Values,
};
use tempfile::TempDir;

/// A template that shows the values of its chart.
pub(crate) const SHOW_VALUES: &str = "# {{ toJson .Values }}";

pub(crate) fn chart_yaml(name: &str, more: &str) -> String {
    format!("apiVersion: v2\nname: {name}\nversion: 1.0.0\n{more}")
}

pub(crate) struct Fixture(TempDir);

impl Fixture {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap()).file("Chart.yaml", chart_yaml("top", ""))
    }

    /// A chart with one template.
    pub(crate) fn template(source: &str) -> Self {
        Self::new().file("templates/t.yaml", source)
    }

    pub(crate) fn file(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        let path = self.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
        self
    }

    /// Adds a chart that shows its values. `folder` is empty for the top one, or like `charts/a/`.
    pub(crate) fn chart(self, folder: &str, metadata: &str, values: &str) -> Self {
        let name = folder.rsplit('/').nth(1).unwrap_or("top");
        self.file(&format!("{folder}Chart.yaml"), chart_yaml(name, metadata))
            .file(&format!("{folder}values.yaml"), values)
            .file(&format!("{folder}templates/values.yaml"), SHOW_VALUES)
    }

    pub(crate) fn path(&self) -> &Path {
        self.0.path()
    }

    pub(crate) fn load(&self) -> Result<Chart, Error> {
        Chart::from_dir(self.path())
    }

    pub(crate) fn render(&self, values: &str) -> Result<Rendered, Error> {
        render(&self.load()?, &Values::from_yaml(values.as_bytes()).unwrap(), &Offline)
    }

    /// The message with which the chart is refused.
    pub(crate) fn error(&self, values: &str) -> String {
        self.render(values).expect_err("the chart should be refused").to_string()
    }

    /// What `helm template --include-crds` prints, or its error.
    pub(crate) fn helm(&self, values: &[u8], flags: &[&str]) -> Result<String, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, values).unwrap();
        let output =
            (Command::new("helm").args(["template", "demo", "-n", "ns", "--include-crds"]))
                .args([self.path(), "-f".as_ref(), file.path()])
                .args(flags)
                .output()
                .expect("these tests need Helm 4.2 as `helm` on PATH");
        let text = |bytes| String::from_utf8(bytes).unwrap();
        if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
    }

    #[track_caller]
    pub(crate) fn assert_renders_as_helm(&self, values: &str) {
        let expected = self.helm(values.as_bytes(), &[]).unwrap();
        assert_same_lines(&listing(&self.render(values).unwrap()), &expected);
    }

    #[track_caller]
    pub(crate) fn assert_refused_as_by_helm(&self, values: &str, message: &str) {
        assert!(self.helm(values.as_bytes(), &[]).is_err(), "helm takes it: {message}");
        assert_contains(&self.error(values), message);
    }
}

#[track_caller]
pub(crate) fn assert_same_lines(actual: &str, expected: &str) {
    for (ours, helms) in actual.lines().zip(expected.lines()) {
        assert_eq!(ours, helms, "ours is on the left");
    }
    assert_eq!(actual, expected);
}

#[track_caller]
pub(crate) fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in: {text}");
}

pub(crate) fn options<'a>(values: &'a Values, capabilities: &'a Capabilities) -> RenderOptions<'a> {
    RenderOptions {
        release_name: "demo",
        namespace: "ns",
        revision: 1,
        is_upgrade: false,
        values,
        capabilities,
        skip_schema_validation: false,
        version_override: None,
    }
}

/// Renders on no more stack than the crate asks for.
pub(crate) fn render(
    chart: &Chart,
    values: &Values,
    host: &(dyn Host + Sync),
) -> Result<Rendered, Error> {
    std::thread::scope(|scope| {
        let run = || chart.render(&options(values, &Capabilities::default()), host);
        let thread = std::thread::Builder::new().stack_size(RENDER_STACK_BYTES);
        thread.spawn_scoped(scope, run).unwrap().join().unwrap()
    })
}

pub(crate) fn listing(rendered: &Rendered) -> String {
    let frame = |path: &str, text: &str| format!("---\n# Source: {path}\n{text}\n");
    let crds = rendered.crds.iter().map(|file| frame(&file.path, &file.text()));
    let objects = rendered.manifests.iter().map(|object| frame(&object.path, &object.text));
    let objects: String = crds.chain(objects).collect();
    let hooks: String = rendered.hooks.iter().map(|hook| frame(&hook.path, &hook.text)).collect();
    format!("{}\n{hooks}", objects.trim_end())
}

/// Packs files under exactly the given paths, even those that no archiver would write.
pub(crate) fn archive<'a>(files: impl IntoIterator<Item = (&'a str, &'a [u8])>) -> Vec<u8> {
    let mut builder = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for (path, data) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(data.len() as u64);
        header.set_mode(0o644);
        match header.as_old_mut().name.get_mut(..path.len()) {
            Some(name) => {
                name.copy_from_slice(path.as_bytes());
                header.set_cksum();
                builder.append(&header, data).unwrap();
            }
            None => builder.append_data(&mut header, path, data).unwrap(),
        }
    }
    builder.into_inner().unwrap().finish().unwrap()
}
