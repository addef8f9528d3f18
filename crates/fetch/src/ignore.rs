//! `.sourceignore` and `spec.ignore`: which files stay out of an artifact.
//!
//! The patterns are those of .gitignore, except that, as in Flux, `!` also re-includes a file in an ignored folder.

use pawl_base::ReconcileError;
use pawl_base::memory::Meter;
use pawl_chart::Glob;

use super::files::Files;

pub(crate) const FILE: &str = ".sourceignore";
const MOST_RULES: usize = 2000;
const LONGEST_RULE: usize = 512;

const OF_GIT: &str = ".git/ .gitattributes .gitignore .gitmodules";
/// Default patterns, which apply only if the user has defined no rule.
const BY_DEFAULT: &str = "*.flv *.gif *.jpeg *.jpg *.png *.tar.gz *.wmv *.zip \
    .circleci/ .drone.yml .github/ .gitlab-ci.yml .travis.yml appveyor.yml cloudbuild.yaml \
    codeship-services.yml codeship-steps.yml .flux.yaml .goreleaser.yml .sops.yaml";

#[derive(Default)]
pub(crate) struct Rules(Vec<Rule>);

struct Rule {
    /// Empty, or ends with a slash.
    folder: String,
    steps: Vec<Step>,
    is_negated: bool,
    folders_only: bool,
}

enum Step {
    Name(Glob),
    AnyFolders,
}

pub(crate) fn is_rule_file(path: &str) -> bool {
    path.rsplit('/').next() == Some(FILE)
}

impl Rules {
    /// The user's rules alone. `files` are the paths and contents of `.sourceignore` files.
    pub(crate) fn own(
        mut files: Vec<(&str, &[u8])>,
        spec: Option<&str>,
    ) -> Result<Self, ReconcileError> {
        // Later rules win, so put deeper files after shallower ones, and `spec.ignore` last.
        files.sort_by_key(|(path, _)| path.len());
        let mut rules = Vec::new();
        for (path, text) in files.into_iter().chain(spec.map(|text| (FILE, text.as_bytes()))) {
            let (folder, text) = (path.trim_end_matches(FILE), String::from_utf8_lossy(text));
            for line in text.trim_start_matches('\u{FEFF}').lines() {
                if rules.len() == MOST_RULES || line.len() > LONGEST_RULE && !line.starts_with('#')
                {
                    let message = format!(
                        "the ignore rules are past the limit of {MOST_RULES} rules of {LONGEST_RULE} bytes"
                    );
                    return Err(ReconcileError::transient("SourceIgnoreError", message));
                }
                rules.extend(Rule::parse(folder, line));
            }
        }
        Ok(Self(rules))
    }

    /// The rules for an artifact that is made of these files.
    pub(crate) fn in_files(
        files: &Files,
        spec: Option<&str>,
        meter: &Meter,
    ) -> Result<Self, ReconcileError> {
        let found = files.under("").filter(|(path, _)| is_rule_file(path));
        let texts = found
            .map(|(path, file)| Ok((path, file.read(meter).map_err(ReconcileError::storage)?)));
        let texts = texts.collect::<Result<Vec<_>, ReconcileError>>()?;
        Self::own(texts.iter().map(|(path, text)| (*path, &text[..])).collect(), spec)
            .map(Self::after_defaults)
    }

    fn after_defaults(self) -> Self {
        let defaults = if self.0.is_empty() { BY_DEFAULT } else { "" };
        let lines = OF_GIT.split(' ').chain(defaults.split(' '));
        Self(lines.filter_map(|line| Rule::parse("", line)).chain(self.0).collect())
    }

    pub(crate) fn ignores(&self, file: &str) -> bool {
        self.0.iter().rfind(|rule| rule.matches(file, false)).is_some_and(|rule| !rule.is_negated)
    }

    pub(crate) fn ignores_folder(&self, folder: &str) -> bool {
        self.0.iter().rfind(|rule| rule.matches(folder, true)).is_some_and(|rule| !rule.is_negated)
    }

    /// `folder` is empty, or ends with a slash.
    pub(crate) fn add_lines(&mut self, folder: &str, text: &str) {
        let lines = text.trim_start_matches('\u{FEFF}').lines();
        self.0.extend(lines.filter_map(|line| Rule::parse(folder, line)));
    }
}

impl Rule {
    /// `None` for a comment, and for a pattern that matches nothing.
    fn parse(folder: &str, line: &str) -> Option<Self> {
        let line = if line.ends_with("\\ ") { line } else { line.trim_end_matches(' ') };
        let pattern = line.strip_prefix('!').unwrap_or(line);
        let pattern = pattern.strip_suffix('/').unwrap_or(pattern);
        if line.starts_with('#') || pattern.trim_matches('/').is_empty() {
            return None;
        }
        let mut steps = Vec::from_iter((!pattern.contains('/')).then_some(Step::AnyFolders));
        for part in pattern.split('/').filter(|part| !part.is_empty()) {
            steps.push(match part {
                "**" => Step::AnyFolders,
                _ => Step::Name(Glob::path(&part.replace("[!", "[^"))?),
            });
        }
        if matches!(steps.last(), Some(Step::AnyFolders)) {
            steps.push(Step::Name(Glob::path("*")?));
        }
        let (is_negated, folders_only) = (line.starts_with('!'), line.ends_with('/'));
        Some(Self { folder: folder.to_owned(), steps, is_negated, folders_only })
    }

    /// Whether it matches the file or one of its folders.
    fn matches(&self, file: &str, is_folder: bool) -> bool {
        let Some(path) = file.strip_prefix(&self.folder) else { return false };
        let names: Vec<&str> = path.split('/').collect();
        // Each possible number of path segments that the steps so far have matched, in ascending order.
        let mut taken = vec![0];
        for step in &self.steps {
            match (step, taken.first()) {
                (_, None) => return false,
                (Step::AnyFolders, Some(&least)) => taken = (least..names.len()).collect(),
                (Step::Name(glob), _) => taken.retain_mut(|count| {
                    *count += 1;
                    names.get(*count - 1).is_some_and(|name| glob.matches(name))
                }),
            }
        }
        taken.first().is_some_and(|&count| !self.folders_only || is_folder || count < names.len())
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use proptest::prelude::*;

    use super::*;

    fn ignored(rules: &Rules, files: &str) -> String {
        files.split(' ').filter(|file| rules.ignores(file)).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn any_rule_of_the_users_replaces_the_defaults_but_not_those_for_git() {
        let files = "a.png .github/ci.yaml x/.sops.yaml .gitignore a.md a.yaml";
        let with = |spec| ignored(&Rules::own(Vec::new(), spec).unwrap().after_defaults(), files);
        assert_eq!(with(Some("# none\r\n")), "a.png .github/ci.yaml x/.sops.yaml .gitignore");
        assert_eq!(with(Some("*.md\r\n")), ".gitignore a.md");
    }

    #[test]
    fn later_and_deeper_rules_win_even_inside_an_ignored_folder() {
        let files = vec![("a/b/.sourceignore", &b"/x"[..]), (FILE, b"/*\n!/a/b/")];
        let rules = Rules::own(files, Some("y")).unwrap();
        assert_eq!(ignored(&rules, "top a/z a/b/x a/b/c/x a/b/y a/b/z"), "top a/z a/b/x a/b/y");
    }

    #[test]
    fn without_negation_patterns_mean_what_they_mean_to_git() {
        let folder = tempfile::tempdir().unwrap();
        let git = |args: &[&str]| {
            let mut git = Command::new("git");
            git.env("GIT_CONFIG_GLOBAL", "/dev/null").current_dir(&folder).args(args);
            String::from_utf8(git.output().unwrap().stdout).unwrap()
        };
        git(&["init", "-q"]);
        let files = "a/a/a a/a/b/ab a/b ab/a/b ab/b/a/a b";
        let pattern = r"/?((a|b|\*|\*\*|a\*|\?b|\[!a\])/){0,3}(a|b|\*|\*\*|\*b|\[a-b\])/?";
        let mut runner = proptest::test_runner::TestRunner::default();
        let compared = runner.run(&pattern, |pattern| {
            std::fs::write(folder.path().join(".gitignore"), &pattern).unwrap();
            let theirs = git(&[vec!["check-ignore"], files.split(' ').collect()].concat());
            let ours = ignored(&Rules::own(Vec::new(), Some(&pattern)).unwrap(), files);
            prop_assert_eq!(ours, theirs.trim().replace('\n', " "));
            Ok(())
        });
        compared.unwrap();
    }
}
