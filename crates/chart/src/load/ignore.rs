//! `.helmignore`.

use crate::{Error, Glob};

pub(super) const FILE: &str = ".helmignore";

/// Applies to every chart: the files that editors hide among templates.
const BUILT_IN: &str = "templates/.?*";

const MAX_RULES: usize = 1000;

/// The rules in a `.helmignore`.
pub struct Rules(Vec<Rule>);

struct Rule {
    glob: Glob,
    is_negated: bool,
    folders_only: bool,
    matches_whole_path: bool,
}

impl Rules {
    /// Reads the file's text.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let lines = text.lines().chain([BUILT_IN]).map(str::trim);
        let rules = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
        if rules.clone().count() > MAX_RULES {
            return Err(Error::file(FILE, format!("more than the limit of {MAX_RULES} rules")));
        }
        rules.map(Rule::parse).collect::<Result<_, _>>().map(Self)
    }

    /// Whether a file, or a folder that it is in, is left out of the chart.
    pub fn ignores_file(&self, path: &str) -> bool {
        let mut folders = path.match_indices('/').map(|(end, _)| &path[..end]);
        folders.any(|folder| self.ignores(folder, true)) || self.ignores(path, false)
    }

    pub(super) fn ignores(&self, path: &str, is_folder: bool) -> bool {
        let base_name = super::base_name(path);
        // Unlike in Git, `!` does not bring a file back: it ignores all that it does not match.
        self.0.iter().any(|rule| {
            let subject = if rule.matches_whole_path { path } else { base_name };
            ((is_folder || !rule.folders_only) && rule.glob.matches(subject)) != rule.is_negated
        })
    }
}

impl Rule {
    fn parse(line: &str) -> Result<Self, Error> {
        if line.contains("**") {
            return Err(Error::file(FILE, format!("{line:?}: `**` is not supported")));
        }
        let pattern = line.strip_prefix('!').unwrap_or(line);
        let pattern = pattern.strip_suffix('/').unwrap_or(pattern);
        let glob = Glob::path(pattern.strip_prefix('/').unwrap_or(pattern));
        Ok(Self {
            glob: glob.ok_or_else(|| Error::file(FILE, format!("{line:?} is not a pattern")))?,
            is_negated: line.starts_with('!'),
            folders_only: line.ends_with('/'),
            matches_whole_path: pattern.contains('/'),
        })
    }
}
