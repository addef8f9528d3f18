//! Git's objects: their names, and what commits and trees say.

use std::fmt;

use aws_lc_rs::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(pub [u8; 20]);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Commit,
    Tree,
    Blob,
    Tag,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mode {
    Folder,
    File { is_executable: bool },
    Link,
    Submodule,
}

pub(super) struct TreeEntry<'a> {
    pub mode: Mode,
    pub name: &'a [u8],
    pub id: Id,
}

/// Finds an object's name from its content.
pub(super) struct Hasher(Context);

impl Id {
    pub fn parse(hex: &[u8]) -> Option<Self> {
        let mut bytes = [0; 20];
        hex::decode_to_slice(hex, &mut bytes).ok().map(|()| Self(bytes))
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl Hasher {
    pub(super) fn new(kind: Kind, size: u64) -> Self {
        let mut context = Context::new(&SHA1_FOR_LEGACY_USE_ONLY);
        context.update(format!("{kind:?} {size}\0").to_ascii_lowercase().as_bytes());
        Self(context)
    }

    pub(super) fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    pub(super) fn finish(self) -> Id {
        let mut bytes = [0; 20];
        bytes.copy_from_slice(self.0.finish().as_ref());
        Id(bytes)
    }
}

pub(super) fn tree_of_commit(commit: &[u8]) -> Option<Id> {
    Id::parse(commit.strip_prefix(b"tree ")?.get(..40)?)
}

/// Takes the first entry off a tree. `None` if that is damaged, or has a name that no checkout may have.
pub(super) fn next_entry<'a>(tree: &mut &'a [u8]) -> Option<TreeEntry<'a>> {
    let (head, rest) = tree.split_at(tree.iter().position(|&byte| byte == 0)?);
    let (mode, name) = head.split_at(head.iter().position(|&byte| byte == b' ')?);
    let (name, (id, rest)) = (&name[1..], rest[1..].split_first_chunk()?);
    let bits = u32::from_str_radix(str::from_utf8(mode).ok()?, 8).ok()?;
    let mode = match bits >> 12 {
        0o04 => Mode::Folder,
        0o10 => Mode::File { is_executable: bits & 0o100 != 0 },
        0o12 => Mode::Link,
        0o16 => Mode::Submodule,
        _ => return None,
    };
    *tree = rest;
    let is_plain = !matches!(name, b"" | b"." | b"..") && !name.contains(&b'/');
    is_plain.then_some(TreeEntry { mode, name, id: Id(*id) })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_tree_entry_is_read_only_if_it_is_whole_and_its_name_is_plain(
            name in "[a ./]{0,3}", id: [u8; 20], missing in 0..3usize,
        ) {
            let entry = [b"100755 ", name.as_bytes(), b"\0", &id[missing..]].concat();
            let read = next_entry(&mut &entry[..]).map(|entry| (entry.mode, entry.name, entry.id));
            let is_good = missing == 0 && !["", ".", ".."].contains(&&*name) && !name.contains('/');
            let written = (Mode::File { is_executable: true }, name.as_bytes(), Id(id));
            prop_assert_eq!(read, is_good.then_some(written));
        }
    }
}
