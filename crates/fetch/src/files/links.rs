//! Symbolic links. An artifact keeps them as links, and follows them only when a path is read.
//! So they take no extra memory, and a bad link fails only the reader of that path.

use super::{Entry, Error, File, Files, LONGEST_PATH, MOST_FILES, is_within, join};

/// How many links one lookup may follow. Linux has the same limit.
const MOST_HOPS: usize = 40;

/// A link that cannot be followed. Each variant holds the link's path.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum BadLink {
    #[error("the symbolic link {0} leads out of the source")]
    Outside(String),
    #[error(
        "the symbolic link {0} leads to nothing in the source; its target may be missing or ignored"
    )]
    Dangling(String),
    #[error("the symbolic link {0} leads in a loop")]
    Loop(String),
}

impl Files {
    /// Resolves every link in `path`, which must be clean but need not exist.
    pub(crate) fn resolve(&self, path: &str) -> Result<String, BadLink> {
        let (mut real, mut hops) = (String::new(), 0);
        for name in path.split('/').filter(|name| !name.is_empty()) {
            real = self.resolve_segment(&real, name, &mut hops)?;
        }
        Ok(real)
    }

    /// The file that a clean path leads to.
    pub fn get(&self, path: &str) -> Result<Option<&File>, BadLink> {
        Ok(self.entries.get(&self.resolve(path)?).and_then(Entry::file))
    }

    fn resolve_segment(
        &self,
        folder: &str,
        name: &str,
        hops: &mut usize,
    ) -> Result<String, BadLink> {
        let link = join(folder, name);
        // `spec.include` can put a folder at the path of a link. The folder then wins.
        let target = match self.entries.get(&link) {
            Some(Entry::Link(target)) if !self.is_folder(&link) => target,
            _ => return Ok(link),
        };
        *hops += 1;
        if *hops > MOST_HOPS {
            return Err(BadLink::Loop(link));
        } else if target.starts_with('/') {
            return Err(BadLink::Outside(link));
        }
        let mut real = folder.to_owned();
        for name in target.split('/') {
            real = match name {
                _ if !self.is_folder(&real) => return Err(BadLink::Dangling(link)),
                "" | "." => real,
                ".." if real.is_empty() => return Err(BadLink::Outside(link)),
                ".." => real.rsplit_once('/').map_or("", |(parent, _)| parent).to_owned(),
                _ => self.resolve_segment(&real, name, hops)?,
            };
        }
        let exists = self.entries.contains_key(&real) || self.is_folder(&real);
        if exists && !target.is_empty() { Ok(real) } else { Err(BadLink::Dangling(link)) }
    }

    /// Visits every file below `folder`, following links. Paths are relative to `folder`.
    pub fn walk<E: From<Error>>(
        &self,
        folder: &str,
        mut visit: impl FnMut(&str, Result<&File, BadLink>) -> Result<(), E>,
    ) -> Result<(), E> {
        let folder = self.resolve(folder).map_err(Error::Link)?;
        self.walk_below(("", &folder), &mut Vec::new(), &mut 0, &mut visit)
    }

    /// `way` holds the links followed so far. `count` limits the paths visited, since a few links can multiply them.
    fn walk_below<E: From<Error>>(
        &self,
        (prefix, folder): (&str, &str),
        way: &mut Vec<String>,
        count: &mut usize,
        visit: &mut impl FnMut(&str, Result<&File, BadLink>) -> Result<(), E>,
    ) -> Result<(), E> {
        for (name, entry) in self.entries_under(folder) {
            let path = join(prefix, name);
            *count += 1;
            if *count > MOST_FILES {
                return Err(Error::TooMany.into());
            } else if path.len() > LONGEST_PATH {
                return Err(Error::LongPath.into());
            } else if let Entry::File(file) = entry {
                visit(&path, Ok(file))?;
                continue;
            }
            let link = join(folder, name);
            way.push(link.clone());
            match self.resolve(&link) {
                Err(bad) => visit(&path, Err(bad))?,
                Ok(real) if real == link => {}
                Ok(real) => match self.entries.get(&real).and_then(Entry::file) {
                    Some(file) => visit(&path, Ok(file))?,
                    None if way.len() > MOST_HOPS || way.iter().any(|it| is_within(it, &real)) => {
                        visit(&path, Err(BadLink::Loop(link)))?;
                    }
                    None => self.walk_below((&path, &real), way, count, visit)?,
                },
            }
            way.pop();
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use pawl_base::memory::Meter;
    use proptest::prelude::*;

    use super::*;

    const FILES: [&str; 3] = ["f", "a/f", "a/b/f"];

    fn tree<'a>(links: impl IntoIterator<Item = (&'a str, &'a str)>) -> Files {
        let mut files = Files::default();
        FILES.iter().for_each(|path| files.insert(path, File::plain(*path)).unwrap());
        links.into_iter().for_each(|(path, target)| files.link(path, target).unwrap());
        files
    }

    fn text(file: &File) -> String {
        String::from_utf8(file.read(&Meter::unlimited()).unwrap()).unwrap()
    }

    proptest! {
        #[test]
        fn a_path_leads_where_it_does_on_disk(
            links in prop::collection::btree_map("(a/|a/b/)?[lm]", r"(\.\./|a/|[bflm]/|\./){0,2}([abflm]|\.\.)", 1..6),
        ) {
            let outer = tempfile::tempdir().unwrap();
            let root = outer.path().join("x/y/root");
            fs::create_dir_all(root.join("a/b")).unwrap();
            FILES.iter().for_each(|path| fs::write(root.join(path), path).unwrap());
            links.iter().for_each(|(path, target)| symlink(target, root.join(path)).unwrap());
            let files = tree(links.iter().map(|(path, target)| (&**path, &**target)));
            for path in links.keys().flat_map(|link| [link.clone(), format!("{link}/f")]) {
                let found = files.get(&path).ok().flatten().map(text);
                prop_assert_eq!(found, fs::read_to_string(root.join(&path)).ok(), "{}", path);
            }
        }
    }

    #[test]
    fn a_walk_follows_links_and_names_each_bad_one() {
        let files = tree([
            ("w/file", "../f"),
            ("w/folder", "../a/b"),
            ("w/gone", "nothing"),
            ("w/out", "../../f"),
            ("w/root", "/f"),
            ("w/self", "self"),
            ("a/b/back", "../../w"),
        ]);
        let mut seen = Vec::new();
        let walked = files.walk("w", |path, file| {
            seen.push(format!("{path} {:?}", file.map(text)));
            Ok::<_, Error>(())
        });
        walked.unwrap();
        assert_eq!(
            seen,
            [
                r#"file Ok("f")"#,
                r#"folder/back Err(Loop("a/b/back"))"#,
                r#"folder/f Ok("a/b/f")"#,
                r#"gone Err(Dangling("w/gone"))"#,
                r#"out Err(Outside("w/out"))"#,
                r#"root Err(Outside("w/root"))"#,
                r#"self Err(Loop("w/self"))"#,
            ]
        );
    }

    #[test]
    fn links_that_multiply_end_at_the_limit_of_files() {
        let mut files = tree([("0/l", "../a")]);
        for (level, name) in (1..9).flat_map(|level| (0..10).map(move |name| (level, name))) {
            files.link(&format!("{level}/{name}"), &format!("../{}", level - 1)).unwrap();
        }
        assert!(matches!(files.walk("8", |_, _| Ok(())), Err(Error::TooMany)));
    }
}
