//! Git objects: computing their IDs, and parsing commits and trees.

use gix_hash::Kind::Sha1;
pub(super) use gix_hash::ObjectId as Id;
pub(super) use gix_object::Kind;
use gix_object::tree::EntryRef;
use gix_object::{CommitRefIter, TreeRefIter};

use super::pack::Error;

/// Computes an object's ID from its content.
pub(super) struct Hasher(gix_hash::Hasher);

impl Hasher {
    pub(super) fn new(kind: Kind, size: u64) -> Self {
        let mut hasher = gix_hash::hasher(Sha1);
        hasher.update(&gix_object::encode::loose_header(kind, size));
        Self(hasher)
    }

    pub(super) fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    pub(super) fn finish(self) -> Result<Id, Error> {
        self.0.try_finalize().map_err(|_| Error::Collision)
    }
}

pub(super) fn id_of(kind: Kind, content: &[u8]) -> Result<Id, Error> {
    let mut hasher = Hasher::new(kind, content.len() as u64);
    hasher.update(content);
    hasher.finish()
}

pub(super) fn tree_of_commit(commit: &[u8]) -> Result<Id, Error> {
    CommitRefIter::from_bytes(commit, Sha1).tree_id().map_err(|_| Error::Damaged)
}

/// When it was committed, in seconds since 1970.
pub(super) fn time_of_commit(commit: &[u8]) -> Result<i64, Error> {
    let committer = CommitRefIter::from_bytes(commit, Sha1).committer();
    committer.map(|it| it.seconds()).map_err(|_| Error::Damaged)
}

/// An unknown mode counts as damage, and so does a name that could lead out of its folder.
pub(super) fn entries(tree: &[u8]) -> impl Iterator<Item = Result<EntryRef<'_>, Error>> {
    let is_plain = |name: &[u8]| !matches!(name, b"" | b"." | b"..") && !name.contains(&b'/');
    let is_valid = move |entry: &EntryRef| {
        let mode = entry.mode;
        is_plain(entry.filename)
            && (mode.is_blob_or_symlink() || mode.is_tree() || mode.is_commit())
    };
    TreeRefIter::from_bytes(tree, Sha1)
        .map(move |entry| entry.ok().filter(is_valid).ok_or(Error::Damaged))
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
            let read = entries(&entry).next().unwrap().ok().map(|it| (it.mode.kind(), &**it.filename, it.oid.to_owned()));
            let is_good = missing == 0 && !["", ".", ".."].contains(&&*name) && !name.contains('/');
            let written = (gix_object::tree::EntryKind::BlobExecutable, name.as_bytes(), Id::from(id));
            prop_assert_eq!(read, is_good.then_some(written));
        }
    }
}
