//! A member's volume. Data that etcd has ever run from is set aside, and never deleted unasked.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use pawl_agent_protocol::Timeline;
use pawl_etcd::disk::{self, Checked};
use serde::{Deserialize, Serialize};

const DATA: &str = "data";
/// The folder for a restore in progress, and for other files that need not survive a restart.
const WORK: &str = "work";
/// A restore that is complete, but has not taken the place of the old data yet.
const BUILT: &str = "built";
const ASIDE: &str = "aside";
const MARK: &str = "pawl.json";

#[derive(Clone)]
pub(crate) struct Volume {
    root: PathBuf,
    owner: String,
}

/// The content of `pawl.json`. The file is inside the data directory, and so moves with it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Mark {
    owner: String,
    timeline: Timeline,
    /// The controller has recorded this member, so it may start without an order.
    is_confirmed: bool,
}

pub(crate) enum Found {
    Blank,
    Lost { why: String, remains: Option<(Timeline, i64)> },
    Blocked(String),
    Good { timeline: Timeline, is_confirmed: bool, checked: Checked },
}

impl Volume {
    pub(crate) fn new(root: PathBuf, owner: String) -> Self {
        Self { root, owner }
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    pub(crate) fn data(&self) -> PathBuf {
        self.root.join(DATA)
    }

    /// Finishes or drops a restore that was cut short, and then checks the data in full.
    pub(crate) fn inspect(&self) -> Found {
        self.try_inspect().unwrap_or_else(|error| Found::Blocked(error.to_string()))
    }

    fn try_inspect(&self) -> Result<Found, disk::Error> {
        let lost = |why, remains| Found::Lost { why, remains };
        self.put_built_in_place()?;
        remove(&self.root.join(WORK))?;
        if !self.data().try_exists()? {
            let has_had_data = self.root.join(ASIDE).try_exists()?;
            return Ok(if has_had_data {
                lost("its data was set aside".into(), None)
            } else {
                Found::Blank
            });
        }
        let mark = match fs::read(self.data().join(MARK)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            text => serde_json::from_slice(&text?).ok(),
        };
        match mark {
            None => Ok(lost(format!("its {MARK} is missing or garbled"), None)),
            Some(Mark { owner, .. }) if owner != self.owner => Ok(Found::Blocked(format!(
                "the volume holds the data of {owner}, not of {}",
                self.owner
            ))),
            Some(Mark { timeline, is_confirmed, .. }) => match disk::check(&self.data()) {
                Err(disk::Error::Damaged(why)) => {
                    let database = disk::read_database(&disk::database_in(&self.data())).ok();
                    Ok(lost(why, database.map(|database| (timeline, database.revision))))
                }
                checked => Ok(Found::Good { timeline, is_confirmed, checked: checked? }),
            },
        }
    }

    pub(crate) fn confirm(&self, timeline: Timeline) -> io::Result<()> {
        self.mark(&self.data(), timeline, true)
    }

    /// Leaves an empty data directory, for etcd to fill from its peers.
    pub(crate) fn prepare_to_join(&self, timeline: Timeline) -> io::Result<()> {
        self.set_aside()?;
        fs::create_dir(self.data())?;
        self.confirm(timeline)?;
        sync(&self.root)
    }

    /// Deletes the data directory if a join ended before etcd had logged anything. Returns whether it did.
    pub(crate) fn drop_unused(&self) -> io::Result<bool> {
        if disk::is_unused(&self.data()) { remove(&self.data()).map(|()| true) } else { Ok(false) }
    }

    /// Deletes the data that was set aside, for `pawl etcd tidy`. Returns the number of data directories.
    pub(crate) fn discard_aside(&self) -> io::Result<usize> {
        let folders: Vec<_> =
            fs::read_dir(self.root.join(ASIDE)).into_iter().flatten().collect::<Result<_, _>>()?;
        folders.iter().try_for_each(|folder| remove(&folder.path())).map(|()| folders.len())
    }

    /// An empty folder for a restore.
    pub(crate) fn job(&self) -> io::Result<PathBuf> {
        let work = self.root.join(WORK);
        remove(&work)?;
        fs::create_dir(&work).map(|()| work)
    }

    /// A temporary folder that is deleted on drop, or else at the next start.
    pub(crate) fn scratch(&self) -> io::Result<tempfile::TempDir> {
        fs::create_dir_all(self.root.join(WORK))?;
        tempfile::tempdir_in(self.root.join(WORK))
    }

    pub(crate) fn free_bytes(&self) -> io::Result<u64> {
        let found = rustix::fs::statvfs(&self.root)?;
        Ok(found.f_bavail.saturating_mul(found.f_frsize))
    }

    /// Makes the `built` data directory the member's own, and sets the old data aside.
    pub(crate) fn adopt(&self, built: &Path, timeline: Timeline) -> io::Result<()> {
        self.mark(built, timeline, false)?;
        sync_tree(built)?;
        fs::rename(built, self.root.join(BUILT))?;
        sync(&self.root)?;
        self.put_built_in_place()
    }

    fn put_built_in_place(&self) -> io::Result<()> {
        if self.root.join(BUILT).try_exists()? {
            self.set_aside()?;
            fs::rename(self.root.join(BUILT), self.data())?;
            sync(&self.root)?;
        }
        Ok(())
    }

    fn set_aside(&self) -> io::Result<()> {
        if self.data().try_exists()? {
            let aside = self.root.join(ASIDE);
            let place = aside.join(Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ").to_string());
            fs::create_dir_all(&aside)?;
            fs::rename(self.data(), &place)?;
            tracing::warn!(to = %place.display(), "set the old data aside");
            sync(&aside)?;
        }
        Ok(())
    }

    fn mark(&self, data: &Path, timeline: Timeline, is_confirmed: bool) -> io::Result<()> {
        let mark = Mark { owner: self.owner.clone(), timeline, is_confirmed };
        let draft = data.join(format!("{MARK}.new"));
        let mut file = File::create(&draft)?;
        file.write_all(&serde_json::to_vec(&mark)?)?;
        file.sync_all()?;
        fs::rename(draft, data.join(MARK))?;
        sync(data)
    }
}

fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

fn sync_tree(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        fs::read_dir(path)?.try_for_each(|entry| sync_tree(&entry?.path()))?;
    }
    sync(path)
}

pub(crate) async fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        match from.is_dir() {
            true => Box::pin(copy_tree(&from, &to)).await?,
            false => _ = tokio::fs::copy(from, to).await?,
        }
    }
    Ok(())
}

pub(crate) fn remove(folder: &Path) -> io::Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}
