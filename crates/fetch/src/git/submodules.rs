//! `.gitmodules`: where the submodules of a commit come from.

use std::collections::HashMap;

use url::Url;

use super::object::Id;
use crate::files;

pub(crate) struct Submodule {
    /// From the root of the artifact.
    pub path: String,
    pub url: Url,
    pub commit: Id,
}

/// Maps each submodule's path to its unresolved URL.
pub(super) fn parse(text: &str) -> HashMap<String, String> {
    let (mut sections, mut name) = (HashMap::<_, (Option<String>, Option<String>)>::new(), "");
    for line in text.trim_start_matches('\u{FEFF}').lines().map(str::trim) {
        if line.starts_with('[') {
            name = line;
        } else if let Some((key, rest)) = line.split_once('=') {
            let (path, url) = sections.entry(name).or_default();
            match &*key.trim().to_ascii_lowercase() {
                "path" => *path = files::clean(&value(rest)),
                "url" => *url = Some(value(rest)),
                _ => {}
            }
        }
    }
    sections.into_values().filter_map(|(path, url)| path.zip(url)).collect()
}

/// Parses a Git config value, removing quotes, escapes, a trailing comment and surrounding whitespace.
fn value(written: &str) -> String {
    let (mut value, mut is_quoted, mut end) = (String::new(), false, 0);
    let mut chars = written.trim_start().chars();
    while let Some(c) = chars.next() {
        match c {
            '"' => is_quoted = !is_quoted,
            '#' | ';' if !is_quoted => break,
            '\\' => value.extend(chars.next()),
            _ => value.push(c),
        }
        if is_quoted || !c.is_ascii_whitespace() {
            end = value.len();
        }
    }
    value.truncate(end);
    value
}

/// Resolves a submodule's URL, which may be relative to `parent` or of the form USER@HOST:PATH.
pub(super) fn resolve(parent: &Url, link: &str) -> Option<Url> {
    if link.starts_with("./") || link.starts_with("../") {
        let mut folder = parent.clone();
        folder.set_path(&format!("{}/", parent.path().trim_end_matches('/')));
        return folder.join(link).ok();
    }
    match link.split_once(':')? {
        (_, rest) if rest.starts_with("//") => Url::parse(link).ok(),
        (host, path) => Url::parse(&format!("ssh://{host}/{}", path.trim_start_matches('/'))).ok(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn quoted_and_plain_values_are_read(path in "[a-z]{1,4}( é)?", url in r#"[a #;"\\=]{0,6}"#, end in "( ;.)?\r?\n") {
            let quoted = url.replace('\\', r"\\").replace('"', "\\\"");
            let text = format!("[submodule \"a\"]{end}\tURL = \"{quoted}\"{end} path={path}{end}[submodule \"b\"]\npath = b");
            prop_assert_eq!(parse(&text), HashMap::from([(path, url)]));
        }
    }

    #[test]
    fn links_resolve_as_in_git() {
        let parent = Url::parse("ssh://git@a.test:2222/team/app.git").unwrap();
        for (link, expected) in [
            ("../lib.git", Some("ssh://git@a.test:2222/team/lib.git")),
            ("./lib", Some("ssh://git@a.test:2222/team/app.git/lib")),
            ("git@b.test:team/lib.git", Some("ssh://git@b.test/team/lib.git")),
            ("https://b.test/lib", Some("https://b.test/lib")),
            ("/srv/lib", None),
        ] {
            assert_eq!(resolve(&parent, link).as_ref().map(Url::as_str), expected);
        }
    }
}
