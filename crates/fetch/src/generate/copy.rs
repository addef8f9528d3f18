//! One step of an artifact's `copy`.

use pawl_api::generator::{CopyStep, CopyStrategy};
use pawl_chart::Values;

use super::pattern::Pattern;
use super::split;
use crate::files::{self, BadLink, ENTRY_BYTES, File, Files, Spool, clean, join};

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error("the source has no such file, or all that it has are excluded")]
    NoMatch,
    #[error("{0:?} is not a valid pattern")]
    Pattern(String),
    #[error("the strategy Extract takes a .tar.gz or .tgz file")]
    NoArchive,
    #[error("cannot merge into {0}: {1}")]
    Merge(String, Box<dyn std::error::Error + Send + Sync>),
    #[error(transparent)]
    Files(#[from] files::Error),
}

/// A file of the source that the step takes.
struct Selected {
    file: Result<File, BadLink>,
    destination: String,
    /// Whether `from` names the file itself, and not a folder above it.
    is_named: bool,
}

pub(super) fn run(
    step: &CopyStep,
    source: &Files,
    artifact: &mut Files,
    spool: &mut Spool,
) -> Result<(), Error> {
    let inside = |reference| {
        let path = split(reference).1;
        clean(path).ok_or_else(|| files::Error::Outside(path.to_owned()))
    };
    let (from, to, strategy) =
        (inside(&step.from)?, inside(&step.to)?, step.strategy.unwrap_or_default());
    let into_folder = step.to.ends_with('/') || artifact.is_folder(&to);
    for Selected { file, destination, is_named } in select(step, source, &from, (&to, into_folder))?
    {
        spool.meter.charge(ENTRY_BYTES + destination.len()).map_err(files::Error::from)?;
        let is_archive = destination.ends_with(".tgz") || destination.ends_with(".tar.gz");
        let old = artifact.get(&destination).ok().flatten().filter(|_| is_named).cloned();
        match (file, strategy, old) {
            (Ok(file), CopyStrategy::Extract, _) if is_named && is_archive => {
                let unpacked = Files::unpack(file.reader(), spool)?;
                unpacked.walk("", |path, file| put(artifact, &join(&to, path), file.cloned()))?;
            }
            (_, CopyStrategy::Extract, _) if is_pattern(&from) => {}
            (_, CopyStrategy::Extract, _) => return Err(Error::NoArchive),
            (Ok(file), CopyStrategy::Merge, Some(old)) => {
                let merged = merge([&old, &file], spool)
                    .map_err(|why| Error::Merge(destination.clone(), why))?;
                artifact.insert(&destination, merged)?;
            }
            (file, ..) => put(artifact, &destination, file)?,
        }
    }
    Ok(())
}

/// A link that leads nowhere stays one, so that it fails whoever reads it, and nobody else.
fn put(artifact: &mut Files, path: &str, file: Result<File, BadLink>) -> Result<(), files::Error> {
    match file {
        Ok(file) => artifact.insert(path, file),
        Err(_) => artifact.link(path, "/"),
    }
}

fn is_pattern(path: &str) -> bool {
    path.contains(['*', '?', '[', ']'])
}

fn name_of(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn select(
    step: &CopyStep,
    source: &Files,
    from: &str,
    (to, into_folder): (&str, bool),
) -> Result<Vec<Selected>, Error> {
    let extracts = step.strategy == Some(CopyStrategy::Extract);
    let base = Vec::from_iter(from.split('/').take_while(|it| !is_pattern(it))).join("/");
    let excluded = Exclusions::parse(&step.exclude, &base)?;
    if let Some(file) = source.get(from).map_err(files::Error::from)?.filter(|_| !is_pattern(from))
    {
        let destination =
            if into_folder || extracts { join(to, name_of(from)) } else { to.to_owned() };
        let selected = Selected { file: Ok(file.clone()), destination, is_named: true };
        return Ok(Vec::from_iter((!excluded.covers(from)).then_some(selected)));
    }
    let pattern = if extracts { Pattern::parse(from) } else { Pattern::parse_flat(from) };
    let (pattern, mut selected) =
        (pattern.ok_or_else(|| Error::Pattern(from.to_owned()))?, Vec::new());
    source.walk(&base, |below, file| {
        let path = join(&base, below);
        // The folders on the way from `base` to the file, and then the file.
        let ends = path.match_indices('/').map(|(end, _)| end).filter(|end| *end > base.len());
        let way = ends.map(|end| &path[..end]).chain([&*path]);
        let mut way = way.skip_while(|it| is_pattern(from) && !pattern.matches(it)).peekable();
        if way.peek().is_none() || way.any(|it| excluded.covers(it)) {
            return Ok::<_, Error>(());
        }
        let destination = match from.strip_suffix("/**") {
            _ if !is_pattern(from) => join(&join(to, name_of(from)), below),
            Some(folder) if folder == base => join(to, below),
            // For any other pattern, Flux keeps the whole path.
            _ => join(to, &path),
        };
        let is_named = is_pattern(from) && pattern.matches(&path);
        selected.push(Selected { file: file.cloned(), destination, is_named });
        Ok(())
    })?;
    if selected.is_empty() { Err(Error::NoMatch) } else { Ok(selected) }
}

struct Exclusions<'a> {
    /// Each with whether it is a name alone, which counts at any depth.
    patterns: Vec<(Pattern, bool)>,
    /// The part of `from` that has no pattern.
    base: &'a str,
}

impl<'a> Exclusions<'a> {
    fn parse(texts: &[String], base: &'a str) -> Result<Self, Error> {
        let parse = |text: &String| {
            Ok((
                Pattern::parse(text).ok_or_else(|| Error::Pattern(text.clone()))?,
                !text.contains('/'),
            ))
        };
        Ok(Self { patterns: texts.iter().map(parse).collect::<Result<_, Error>>()?, base })
    }

    fn covers(&self, path: &str) -> bool {
        let relative = path.strip_prefix(self.base).and_then(|rest| rest.strip_prefix('/'));
        self.patterns.iter().any(|(pattern, is_name)| {
            [Some(path), relative, is_name.then(|| name_of(path))]
                .into_iter()
                .flatten()
                .any(|it| pattern.matches(it))
        })
    }
}

fn merge(
    files: [&File; 2],
    spool: &Spool,
) -> Result<File, Box<dyn std::error::Error + Send + Sync>> {
    let mut merged = Values::default();
    for file in files {
        let text = file.read(spool.meter)?;
        spool.meter.charge(pawl_yaml::footprint::of_documents(&text))?;
        merged.merge(Values::from_yaml(&text)?);
    }
    Ok(File::plain(pawl_yaml::to_string(&merged.to_json())))
}

#[cfg(test)]
mod tests {
    use pawl_base::memory::Meter;

    use super::*;
    use crate::Scratch;

    /// Each file as `PATH=CONTENT`.
    fn copied(steps: &str) -> Result<String, Error> {
        let (mut source, mut artifact) = (Files::default(), Files::default());
        for (path, text) in [
            ("a.yaml", "m: {a: 1}"),
            ("c/b.yaml", "m: {b: 2}"),
            ("c/n.md", ""),
            ("c/sub/d.yaml", ""),
        ] {
            source.insert(path, File::plain(text)).unwrap();
        }
        let mut packed = Vec::new();
        source.pack(&mut packed).unwrap();
        source.insert("z/all.tgz", File::plain(packed)).unwrap();
        let (scratch, meter) = (Scratch(std::env::temp_dir()), Meter::unlimited());
        let steps: Vec<CopyStep> =
            serde_json::from_value(pawl_yaml::to_json(steps.as_bytes()).unwrap()).unwrap();
        for step in steps {
            run(&step, &source, &mut artifact, &mut Spool::new(&scratch, &meter))?;
        }
        let show = |(path, file): (&str, &File)| match path.ends_with("merged") {
            true => String::from_utf8(file.read(&meter).unwrap()).unwrap(),
            false => path.to_owned(),
        };
        Ok(Vec::from_iter(artifact.under("").map(show)).join(" "))
    }

    #[test]
    fn files_land_where_source_watcher_puts_them() {
        for (from, to, more, expected) in [
            ("a.yaml", "x/y.yaml", "", "x/y.yaml"),
            ("a.yaml", "x/", "", "x/a.yaml"),
            ("c/", "x/", "", "x/c/b.yaml x/c/n.md x/c/sub/d.yaml"),
            ("c/**", "x/", "", "x/b.yaml x/n.md x/sub/d.yaml"),
            ("c/*.yaml", "x/", "", "x/c/b.yaml"),
            ("c/**", "", "exclude: ['*.md', 'sub/**']", "b.yaml"),
            ("**", "", "exclude: [c, z]", "a.yaml"),
            ("", "", "exclude: ['**/sub', '*.{md,tgz}']", "a.yaml c/b.yaml"),
            ("**/*.tgz", "x/", "strategy: Extract", "x/a.yaml x/c/b.yaml x/c/n.md x/c/sub/d.yaml"),
        ] {
            let step = format!("[{{from: '@s/{from}', to: '@artifact/{to}', {more}}}]");
            assert_eq!(copied(&step).unwrap(), expected, "{step}");
        }
        let steps = "[{from: '@s/a.yaml', to: '@artifact/merged'}, {from: '@s/c/b.yaml', to: '@artifact/merged', strategy: Merge}]";
        assert_eq!(copied(steps).unwrap(), "m:\n  a: 1\n  b: 2\n");
    }

    #[test]
    fn a_step_that_copies_nothing_or_leaves_its_folder_fails() {
        for (from, to) in
            [("gone/**", ""), ("gone", ""), ("../a.yaml", ""), ("a.yaml", "../x"), ("[", "")]
        {
            assert!(
                copied(&format!("[{{from: '@s/{from}', to: '@artifact/{to}'}}]")).is_err(),
                "{from}"
            );
        }
    }
}
