//! Patterns for paths, in which a segment `**` stands for any number of segments.

use pawl_chart::Glob;

/// One entry for each segment. `None` is `**`.
pub(super) struct Pattern(Vec<Option<Glob>>);

impl Pattern {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let segment = |text| if text == "**" { Some(None) } else { Glob::files(text).map(Some) };
        text.split('/').map(segment).collect::<Option<_>>().map(Self)
    }

    /// Takes `**` as `*`, as Go's standard library does.
    pub(super) fn parse_flat(text: &str) -> Option<Self> {
        text.split('/').map(|text| Glob::path(text).map(Some)).collect::<Option<_>>().map(Self)
    }

    pub(super) fn matches(&self, path: &str) -> bool {
        let names: Vec<_> = path.split('/').collect();
        // For each count of leading names, whether the segments so far match exactly those.
        let mut reached = Vec::from_iter((0..=names.len()).map(|count| count == 0));
        for segment in &self.0 {
            match segment {
                None => (1..reached.len()).for_each(|count| reached[count] |= reached[count - 1]),
                Some(glob) => {
                    let next = reached
                        .iter()
                        .zip(&names)
                        .map(|(is_reached, name)| *is_reached && glob.matches(name));
                    reached = std::iter::once(false).chain(next).collect();
                }
            }
        }
        reached[names.len()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_stars_stand_for_any_number_of_segments() {
        for (pattern, path, matches) in [
            ("**/testdata/**", "testdata", true),
            ("**/testdata/**", "a/b/testdata/c/d", true),
            ("**/testdata/**", "a/mytestdata/c", false),
            ("a/**/*.{tgz,md}", "a/x.md", true),
            ("*.md", "a/x.md", false),
        ] {
            assert_eq!(
                Pattern::parse(pattern).unwrap().matches(path),
                matches,
                "{pattern} on {path}"
            );
        }
    }
}
