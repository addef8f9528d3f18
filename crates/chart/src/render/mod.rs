//! Runs the templates of a chart and its subcharts.

mod context;

use std::cmp::Reverse;
use std::sync::{Arc, OnceLock};

use context::Scope;
use pawl_gotemplate::{Executor, Quota, Set, Template};
use pawl_yaml::footprint;

use crate::chart::TemplateFile;
use crate::functions::{self, FUNCTIONS, without_no_value};
use crate::limits::{MAX_PARSED_BYTES, MAX_TEMPLATES, Share};
use crate::load::base_name;
use crate::tree::{Account, Tree};
use crate::values::convert::from_json_map;
use crate::{Capabilities, Chart, Error, Host, Limit, Rendered, Values, handlebars, schema};

/// The stack that a thread needs to load and render any chart. Ordinary charts touch little of it.
pub const RENDER_STACK_BYTES: usize = 16 << 20;

const NOTES: &str = "NOTES.txt";
/// The most that parsing a template takes for one byte of it.
const PARSED_BYTES_PER_BYTE: usize = 32;

/// The release that a chart is rendered for.
#[derive(Debug, Clone, Copy)]
pub struct RenderOptions<'a> {
    /// `.Release.Name`
    pub release_name: &'a str,
    /// `.Release.Namespace`
    pub namespace: &'a str,
    /// `.Release.Revision`
    pub revision: u32,
    /// `.Release.IsUpgrade`, and the opposite of `.Release.IsInstall`.
    pub is_upgrade: bool,
    /// The user's values, which are laid over the chart's.
    pub values: &'a Values,
    /// `.Capabilities`
    pub capabilities: &'a Capabilities,
    /// Whether to ignore `values.schema.json`.
    pub skip_schema_validation: bool,
    /// Replaces `.Chart.Version` of the top chart.
    pub version_override: Option<&'a str>,
}

impl Chart {
    /// Renders the chart. The calling thread needs a stack of [`RENDER_STACK_BYTES`].
    pub fn render(&self, options: &RenderOptions<'_>, host: &dyn Host) -> Result<Rendered, Error> {
        self.render_within(options, host, None)
    }

    /// The same, with someone to ask for memory and time.
    pub fn render_within(
        &self,
        options: &RenderOptions<'_>,
        host: &dyn Host,
        quota: Option<Arc<dyn Quota>>,
    ) -> Result<Rendered, Error> {
        if self.metadata.is_library() {
            return Err(Error::Library(self.metadata.name.clone()));
        }
        if !is_release_name(options.release_name) {
            return Err(Error::ReleaseName(options.release_name.to_owned()));
        }
        let share = Share(quota);
        let mut account = Account::new(&share);
        let tree = Tree::resolve(self, options.values, options.version_override, &mut account)?;
        let values = from_json_map(&options.values.0);
        tree.add_defaults(&values, &account)?;
        if !options.skip_schema_validation {
            schema::validate(&tree, &values, host, share.budget())?;
        }
        options.capabilities.check_kube_version(&self.metadata.kube_version)?;

        let scopes = context::scopes(&tree, values, options);
        let mut rendered = run(&jobs(&scopes)?, (self, tree.name()), host, &share)?;
        rendered.sort();
        rendered.crds = tree.crds()?;
        Ok(rendered)
    }
}

fn is_release_name(name: &str) -> bool {
    let is_label = |label: &str| {
        label.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
            && !(label.is_empty() || label.starts_with('-') || label.ends_with('-'))
    };
    name.len() <= 53 && name.split('.').all(is_label)
}

/// A template under its full name.
struct Job<'a> {
    path: String,
    file: &'a TemplateFile,
    scope: &'a Scope<'a>,
}

fn is_partial(path: &str) -> bool {
    base_name(path).starts_with('_')
}

/// In Helm's order: deepest first, then backwards by name. It decides which definition of a name
/// wins, and who sees the changes that a template makes to the values.
fn jobs<'a>(scopes: &'a [Scope<'a>]) -> Result<Vec<Job<'a>>, Limit> {
    if scopes.iter().map(|scope| scope.chart.templates.len()).sum::<usize>() > MAX_TEMPLATES {
        return Err(Limit::TemplateCount);
    }
    let mut jobs = Vec::new();
    for scope in scopes {
        let is_library = scope.chart.metadata.is_library();
        let files =
            scope.chart.templates.iter().filter(|file| !is_library || is_partial(&file.name));
        jobs.extend(files.map(|file| Job {
            path: [&scope.path, "/", &file.name].concat(),
            file,
            scope,
        }));
    }
    // Of two files with one name, the later counts.
    jobs.sort_by(|a, b| a.path.cmp(&b.path));
    jobs.reverse();
    jobs.dedup_by(|a, b| a.path == b.path);
    jobs.sort_by_cached_key(|job| Reverse(job.path.matches('/').count()));
    Ok(jobs)
}

fn run(
    jobs: &[Job<'_>],
    (chart, chart_name): (&Chart, &str),
    host: &dyn Host,
    share: &Share,
) -> Result<Rendered, Error> {
    let mut set = Set::default();
    let mut handlebars = handlebars::Engine::default();
    // What a chart keeps must stay near its size, by which caches hold it.
    let (mut parsed_bytes, most_kept) = (0, 2 * chart.size() + (64 << 10));
    for job in jobs {
        share.ask(|quota| quota.has_room(PARSED_BYTES_PER_BYTE * job.file.source.len()))?;
        let size = if job.scope.chart.is_handlebars {
            let source = job.as_handlebars()?;
            if is_partial(&job.path) {
                handlebars.add_partial(source);
            }
            handlebars::parsed_size(&job.file.source)
        } else {
            let template = job.as_go_template(most_kept.saturating_sub(parsed_bytes))?;
            let size = template.size();
            set.add(job.path.as_str(), template);
            size
        };
        share.ask(|quota| quota.charge(size))?;
        parsed_bytes += size;
        if parsed_bytes > MAX_PARSED_BYTES {
            return Err(Limit::ParsedSize.into());
        }
    }
    let mut executor = Executor::with_budget(&set, &FUNCTIONS, share.budget());
    executor.bind("lookup", |_, args| functions::lookup(host, args))?;
    executor.set_seconds_ahead(host.seconds_ahead());
    if host.resolves_names() {
        executor.enable_dns();
    }

    let own_notes = format!("{chart_name}/templates/{NOTES}");
    let mut rendered = Rendered::default();
    // A template's own complaint, as from `required`, says more than the broken YAML of another.
    let mut well_formed = Ok(());
    for job @ Job { path, scope, .. } in jobs.iter().filter(|job| !is_partial(&job.path)) {
        let context = scope.context_for(path);
        let mut keep = |output: &[u8]| {
            let cleaned = without_no_value(output);
            let output = cleaned.as_deref().unwrap_or(output);
            if *path == own_notes {
                rendered.notes = String::from_utf8_lossy(output).into_owned();
            } else if !path.ends_with(NOTES) && well_formed.is_ok() {
                // Twice, since the executor has asked for its own room apart from this.
                let room = share.ask(|quota| quota.has_room(2 * footprint::of_reading(output)));
                well_formed = room.map_err(Error::from).and_then(|()| rendered.add(path, output));
            }
        };
        if scope.chart.is_handlebars {
            keep(&handlebars.render(job.as_handlebars()?, context, &mut executor)?);
        } else {
            executor.execute_with(path, context, keep)?;
        }
    }
    well_formed.map(|()| rendered)
}

impl Job<'_> {
    /// The chart keeps it for later renders, if it takes no more than `room`.
    fn as_go_template(&self, room: usize) -> Result<Arc<Template>, Error> {
        let kept = &self.file.syntax.go;
        if let Some(template) = kept.get() {
            return Ok(template.clone());
        }
        let template = Arc::new(Template::parse(&self.path, self.file.source.clone(), &FUNCTIONS)?);
        Ok(if template.size() <= room { kept.get_or_init(|| template).clone() } else { template })
    }

    fn as_handlebars(&self) -> Result<handlebars::Source<'_>, Error> {
        let parse = || handlebars::parse(&self.path, &self.file.source);
        let template = get_or_try_init(&self.file.syntax.handlebars, parse)?;
        Ok(handlebars::Source { path: &self.path, template })
    }
}

/// A failure is not kept: it names the file by the path of one render.
fn get_or_try_init<T>(
    cell: &OnceLock<T>,
    make: impl FnOnce() -> Result<T, Error>,
) -> Result<&T, Error> {
    match cell.get() {
        Some(value) => Ok(value),
        None => make().map(|value| cell.get_or_init(|| value)),
    }
}
