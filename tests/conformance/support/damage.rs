//! Harm to etcd's files. A changed file takes the old one's place, so an etcd that runs does not notice.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

pub(crate) fn edit(file: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let (mut content, draft) = (fs::read(file).unwrap(), file.with_extension("edited"));
    change(&mut content);
    fs::write(&draft, content).unwrap();
    fs::set_permissions(&draft, fs::Permissions::from_mode(0o666)).unwrap();
    fs::rename(draft, file).unwrap();
}

pub(crate) fn database(data: &Path) -> PathBuf {
    data.join("member/snap/db")
}

pub(crate) fn last_log(data: &Path) -> PathBuf {
    let files = fs::read_dir(data.join("member/wal")).unwrap().map(|file| file.unwrap().path());
    files.filter(|file| file.extension().unwrap() == "wal").max().unwrap()
}

/// All but the two meta pages.
pub(crate) fn zero_pages(data: &Path) {
    edit(&database(data), |database| database[8192..].fill(0));
}

/// One bit of the member's ID, in the second record.
pub(crate) fn alter_log(data: &Path) {
    edit(&last_log(data), |log| log[40] ^= 1);
}

pub(crate) fn remove_log(data: &Path) {
    fs::remove_dir_all(data.join("member/wal")).unwrap();
}
