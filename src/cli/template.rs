//! `pawl template`: renders a chart as `helm template` does.

use std::collections::HashSet;
use std::fs;
use std::io::{self, IoSlice, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use pawl_chart::{
    Capabilities, Chart, Glob, HookEvent, Host, Manifest, RenderOptions, Rendered, SetKind, Values,
    split_manifests,
};

#[derive(Debug, clap::Args)]
#[command(allow_missing_positional = true)]
pub(crate) struct Args {
    /// The name of the release
    #[arg(default_value = "release-name")]
    name: String,
    /// The chart: a folder or a .tgz archive
    chart: PathBuf,

    #[command(flatten)]
    values: ValueArgs,

    /// Show only the manifests of these templates, such as templates/deployment.yaml
    #[arg(short, long, value_name = "TEMPLATE", conflicts_with = "output_dir")]
    show_only: Vec<String>,
    /// Write one file for each template into this folder
    #[arg(long, value_name = "DIR")]
    output_dir: Option<PathBuf>,
    /// Also show the files in crds/
    #[arg(long)]
    include_crds: bool,
    /// Leave out test hooks
    #[arg(long)]
    skip_tests: bool,
    /// Leave out all hooks
    #[arg(long)]
    no_hooks: bool,
    /// Set .Release.IsUpgrade instead of .Release.IsInstall
    #[arg(long)]
    is_upgrade: bool,
    /// Do not check the values against values.schema.json
    #[arg(long)]
    skip_schema_validation: bool,
    /// The version for .Capabilities.KubeVersion
    #[arg(long, value_name = "VERSION")]
    kube_version: Option<String>,
    /// More entries for .Capabilities.APIVersions
    #[arg(short, long, value_name = "GROUP/VERSION", value_delimiter = ',')]
    api_versions: Vec<String>,
}

// As in Helm, each of these wins over those above it, whatever their order on the command line.
#[derive(Debug, clap::Args)]
struct ValueArgs {
    /// Read values from a YAML file, or from standard input for `-`
    #[arg(short = 'f', long = "values", value_name = "FILE", value_delimiter = ',')]
    files: Vec<String>,
    /// Set values from JSON: key=JSON, or a whole object
    #[arg(long, value_name = "KEY=JSON")]
    set_json: Vec<String>,
    /// Set values: a.b=1,list[0]=x
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Set values that are always strings
    #[arg(long, value_name = "KEY=VALUE")]
    set_string: Vec<String>,
    /// Set values to the contents of files
    #[arg(long, value_name = "KEY=FILE")]
    set_file: Vec<String>,
    /// Set one string, in which commas and backslashes mean nothing
    #[arg(long, value_name = "KEY=VALUE")]
    set_literal: Vec<String>,
}

pub(crate) fn run(args: Args, namespace: Option<&str>, host: &dyn Host) -> Result<()> {
    let values = args.values.read()?;
    let chart = load(&args.chart)?;
    let capabilities = capabilities(args.kube_version.as_deref(), &args.api_versions)?;
    let options = RenderOptions {
        release_name: &args.name,
        namespace: namespace.unwrap_or("default"),
        revision: 1,
        is_upgrade: args.is_upgrade,
        values: &values,
        capabilities: &capabilities,
        skip_schema_validation: args.skip_schema_validation,
        version_override: None,
    };
    let rendered = chart.render(&options, host)?;

    let crds = rendered.crds.iter().filter(|_| args.include_crds);
    let crds: Vec<_> = crds.cloned().map(Manifest::from).collect();
    let (objects, hooks) = documents(&crds, &rendered, &args);
    let printed = match &args.output_dir {
        Some(folder) => print(&[&write_files(folder, objects.iter().chain(&hooks))?, "\n"]),
        None if args.show_only.is_empty() => print(&listing(&objects, &hooks)),
        None => print(&[&only(&listing(&objects, &hooks).concat(), &args.show_only)?]),
    };
    // Skip the destructors: the process exits next, which frees the memory much faster.
    std::mem::forget((chart, rendered));
    printed
}

fn print(pieces: &[&str]) -> Result<()> {
    match write_pieces(&mut io::stdout().lock(), pieces) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write the manifests"),
    }
}

fn write_pieces(out: &mut impl Write, pieces: &[&str]) -> io::Result<()> {
    let pieces = pieces.iter().filter(|piece| !piece.is_empty());
    let mut slices: Vec<_> = pieces.map(|piece| IoSlice::new(piece.as_bytes())).collect();
    let mut rest = slices.as_mut_slice();
    while !rest.is_empty() {
        match out.write_vectored(rest) {
            Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
            Ok(written) => IoSlice::advance_slices(&mut rest, written),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    out.flush()
}

pub(super) fn capabilities(kube_version: Option<&str>, more: &[String]) -> Result<Capabilities> {
    let capabilities = Capabilities::default().with_more_api_versions(more.to_vec());
    Ok(match kube_version {
        Some(version) => capabilities.with_kube_version(version)?,
        None => capabilities,
    })
}

impl ValueArgs {
    fn read(&self) -> Result<Values> {
        let mut values = Values::default();
        for file in &self.files {
            let bytes = read_input(file).with_context(|| format!("cannot read {file}"))?;
            values
                .merge(Values::from_yaml(&bytes).with_context(|| format!("cannot parse {file}"))?);
        }
        let set = |values: &mut Values, flag: &str, expressions: &[String], kind| {
            (expressions.iter()).try_for_each(|expression| {
                values.set(expression, kind).with_context(|| invalid(flag, expression))
            })
        };
        set(&mut values, "--set-json", &self.set_json, SetKind::Json)?;
        set(&mut values, "--set", &self.set, SetKind::Typed)?;
        set(&mut values, "--set-string", &self.set_string, SetKind::String)?;
        for expression in &self.set_file {
            let read = |path: &str| String::from_utf8(read_input(path)?).map_err(io::Error::other);
            values
                .set_from_files(expression, read)
                .with_context(|| invalid("--set-file", expression))?;
        }
        set(&mut values, "--set-literal", &self.set_literal, SetKind::Literal)?;
        Ok(values)
    }
}

/// Names an expression by its first key, as its values may be secret.
fn invalid(flag: &str, expression: &str) -> String {
    format!("invalid {flag} {}", expression.split(['=', ':']).next().unwrap_or_default())
}

fn read_input(path: &str) -> io::Result<Vec<u8>> {
    if path != "-" {
        return fs::read(path);
    }
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes).map(|_| bytes)
}

pub(super) fn load(path: &Path) -> Result<Chart> {
    let chart = if path.is_dir() {
        // These are the user's own files, so their links may lead anywhere, as with Helm.
        Chart::from_dir_within(path, Path::new("/"))
    } else {
        let mut archive = Vec::new();
        fs::File::open(path)
            .and_then(|file| {
                let most = pawl_chart::MAX_ARCHIVE_BYTES as u64 + 1;
                archive.reserve_exact(file.metadata()?.len().min(most) as usize);
                file.take(most).read_to_end(&mut archive)
            })
            .with_context(|| {
                format!("cannot read {}: expected a chart folder or archive", path.display())
            })?;
        Chart::from_archive(&archive)
    };
    chart.with_context(|| format!("cannot load {}", path.display()))
}

/// A template's path, and one document from it.
type Document<'a> = (&'a str, &'a str);

/// The objects and the hooks that the flags ask for.
fn documents<'a>(
    crds: &'a [Manifest],
    rendered: &'a Rendered,
    args: &Args,
) -> (Vec<Document<'a>>, Vec<Document<'a>>) {
    let objects = crds.iter().chain(&rendered.manifests);
    let is_skipped = |events: &[HookEvent]| {
        args.no_hooks || (args.skip_tests && events.contains(&HookEvent::Test))
    };
    let hooks = rendered.hooks.iter().filter(|hook| !is_skipped(&hook.events));
    (
        objects.map(|object| (&*object.path, &*object.text)).collect(),
        hooks.map(|hook| (&*hook.path, &*hook.text)).collect(),
    )
}

fn framed<'a>(&(path, text): &Document<'a>) -> [&'a str; 5] {
    ["---\n# Source: ", path, "\n", text, "\n"]
}

/// The output as slices, which avoids copying it into one string.
fn listing<'a>(objects: &[Document<'a>], hooks: &[Document<'a>]) -> Vec<&'a str> {
    let mut listing: Vec<_> = objects.iter().flat_map(framed).collect();
    let last = std::iter::from_fn(|| listing.pop()).map(str::trim_end).find(|end| !end.is_empty());
    listing.extend([last.unwrap_or_default(), "\n"]);
    listing.extend(hooks.iter().flat_map(framed));
    listing
}

fn only(listing: &str, patterns: &[String]) -> Result<String> {
    fn template_of(document: &str) -> Option<&str> {
        let (_, source) = document.split_once("# Source: ")?;
        Some(source.lines().next()?.split_once('/')?.1)
    }
    let mut output = String::new();
    for pattern in patterns {
        let glob =
            Glob::path(pattern).with_context(|| format!("{pattern} is not a valid pattern"))?;
        let before = output.len();
        let documents = split_manifests(listing);
        let shown =
            documents.filter(|text| template_of(text).is_some_and(|path| glob.matches(path)));
        output.extend(shown.flat_map(|text| ["---\n", text, "\n"]));
        ensure!(output.len() > before, "could not find template {pattern} in chart");
    }
    Ok(output)
}

/// Writes the documents under `folder`, and returns a report with a line for each.
fn write_files<'a>(
    folder: &Path,
    documents: impl Iterator<Item = &'a Document<'a>>,
) -> Result<String> {
    let mut started = HashSet::new();
    let mut report = String::new();
    for document in documents {
        let path = folder.join(document.0);
        let is_new = started.insert(document.0);
        fs::create_dir_all(path.parent().unwrap_or(folder))
            .and_then(|()| {
                fs::File::options()
                    .create(true)
                    .write(true)
                    .truncate(is_new)
                    .append(!is_new)
                    .open(&path)
            })
            .and_then(|mut file| file.write_all(framed(document).concat().as_bytes()))
            .with_context(|| format!("cannot write {}", path.display()))?;
        report += &format!("wrote {}\n", path.display());
    }
    Ok(report)
}
