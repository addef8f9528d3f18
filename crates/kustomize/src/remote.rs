//! Files and bases that a kustomization names by URL.

use std::io;

use percent_encoding::percent_decode_str;

use crate::{Entry, Files, Quota};

/// Where a build gets what it names by URL.
pub trait Remotes {
    /// The content at an `http` or `https` URL.
    fn file(&self, url: &str) -> io::Result<Vec<u8>>;
    /// The files of a commit.
    fn repository(&self, repository: &Repository) -> io::Result<&dyn Files>;
    /// Whether the build has asked for anything.
    fn were_used(&self) -> bool;
}

/// A Git repository at one reference.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Repository {
    /// What Git would clone.
    pub url: String,
    /// A branch, a tag or a commit. If it is empty, the server's default branch.
    pub reference: String,
    /// Whether its submodules are wanted too.
    pub submodules: bool,
}

/// Files whose kustomizations may name remote ones.
pub struct WithRemotes<'a>(pub &'a dyn Files, pub &'a dyn Remotes);

impl Files for WithRemotes<'_> {
    fn entry(&self, path: &str) -> io::Result<Entry> {
        self.0.entry(path)
    }

    fn read(&self, path: &str) -> io::Result<Vec<u8>> {
        self.0.read(path)
    }

    fn list(&self, path: &str) -> io::Result<Vec<String>> {
        self.0.list(path)
    }

    fn quota(&self) -> Option<Quota> {
        self.0.quota()
    }

    fn remotes(&self) -> Option<&dyn Remotes> {
        Some(self.1)
    }
}

/// A folder of a repository, written as in `https://HOST/ORG/REPO//FOLDER?ref=TAG`.
#[derive(Debug, PartialEq)]
pub(crate) struct Base<'a> {
    pub(crate) repository: Repository,
    pub(crate) folder: &'a str,
}

impl<'a> Base<'a> {
    pub(crate) fn parse(written: &'a str) -> Option<Self> {
        let (address, query) = written.split_once('?').unwrap_or((written, ""));
        let (server, path) = split_server(address.strip_prefix("git::").unwrap_or(address))?;
        let (name, folder) = path.split_at(end_of_name(path).filter(|end| *end > 0)?);
        let option = |name: &str| {
            let value = query.split('&').find_map(|it| it.strip_prefix(name)?.strip_prefix('='));
            Some(percent_decode_str(value?).decode_utf8_lossy().into_owned())
        };
        let is_off = |value: String| matches!(&*value.to_ascii_lowercase(), "false" | "f" | "0");
        let repository = Repository {
            url: format!("{server}{name}"),
            reference: option("ref").or_else(|| option("version")).unwrap_or_default(),
            submodules: !option("submodules").is_some_and(is_off),
        };
        Some(Self { repository, folder: folder.trim_start_matches('/') })
    }
}

/// The server keeps the separator that follows it.
fn split_server(address: &str) -> Option<(&str, &str)> {
    if let Some(path) =
        ["github.com/", "github.com:"].iter().find_map(|it| address.strip_prefix(it))
    {
        return Some(("https://github.com/", path));
    }
    let end = match address.split_once("://") {
        Some((scheme, rest)) => scheme.len() + "://".len() + rest.find('/')?,
        // USER@HOST:PATH
        None => address.find([':', '/']).filter(|end| address[..*end].contains('@'))?,
    };
    Some(address.split_at(end + 1))
}

/// Where the repository's name ends, and the folder begins.
fn end_of_name(path: &str) -> Option<usize> {
    let end_of_segment =
        |start: usize| path[start..].find('/').map_or(path.len(), |end| start + end);
    let after = |marker: &str| path.find(marker).map(|start| start + marker.len());
    let azure = after("_git/").map(end_of_segment);
    azure.or(path.find("//")).or(after(".git")).or(after("/").map(end_of_segment))
}

pub(crate) fn is_url(written: &str) -> bool {
    written.starts_with("https://") || written.starts_with("http://")
}

/// Leaves out the parts of an address that can hold credentials.
pub(crate) fn public(address: &str) -> &str {
    let address = address.split('?').next().unwrap_or_default();
    // An `@` in the path, as in `/npm/name@1.0/a.yaml`, ends no login.
    let has_login = address.split('/').nth(2).is_some_and(|server| server.contains([':', '@']));
    let rest = match is_url(address) && !has_login {
        true => address,
        false => address.rsplit('@').next().unwrap_or_default(),
    };
    // A password with a `?` in it is cut short, and then looks like a port that is not a number.
    let server = rest.split_once("://").and_then(|(_, it)| it.split(['/', ']']).next());
    let port = server.filter(|it| !it.starts_with('[')).and_then(|it| it.split_once(':'));
    match port {
        Some((_, port)) if port.parse::<u16>().is_err() => "an invalid URL",
        _ => rest,
    }
}

/// Like [`public`], but a URL keeps its scheme, and a path is left as it is.
pub(crate) fn without_credentials(address: &str) -> String {
    match (address.split_once("://"), public(address)) {
        (Some((scheme, _)), rest) if is_url(address) && !is_url(rest) => {
            format!("{scheme}://{rest}")
        }
        (_, rest) if is_url(address) => rest.to_owned(),
        _ => address.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_part_of_a_password_or_a_query_is_shown() {
        for (written, expected) in [
            ("https://me:hunter2@a.test/b?token=hunter2", "https://a.test/b"),
            ("https://me:hun/ter2@a.test/b", "https://a.test/b"),
            ("https://me:hunter?2@a.test/b", "https://an invalid URL"),
            ("http://[::1]:81/b?ref=a@1", "http://[::1]:81/b"),
            ("https://a.test/name@1.0/a.yaml", "https://a.test/name@1.0/a.yaml"),
            ("apps/a@b", "apps/a@b"),
        ] {
            assert_eq!(without_credentials(written), expected);
        }
    }

    #[test]
    fn an_address_is_split_as_the_manual_of_kustomize_says() {
        for (written, expected) in [
            ("https://a.test/org/repo//x/y?ref=v1", Some(("https://a.test/org/repo", "x/y", "v1"))),
            (
                "https://a.test/org/repo/x?version=a%2Fb",
                Some(("https://a.test/org/repo", "x", "a/b")),
            ),
            ("git::http://a.test:81/a/b/c.git/x", Some(("http://a.test:81/a/b/c.git", "x", ""))),
            ("https://a.test/o/p/_git/repo/x", Some(("https://a.test/o/p/_git/repo", "x", ""))),
            (
                "github.com/org/repo?timeout=9&ref=v1",
                Some(("https://github.com/org/repo", "", "v1")),
            ),
            ("git@a.test:org/repo.git//x", Some(("git@a.test:org/repo.git", "x", ""))),
            ("https://a.test/file.yaml", None),
            ("../base", None),
            ("apps/a@b/c", None),
        ] {
            let base = Base::parse(written);
            let parts =
                base.as_ref().map(|it| (&*it.repository.url, it.folder, &*it.repository.reference));
            assert_eq!(parts, expected, "{written}");
        }
    }
}
