//! Chooses among tags that differ only in their build metadata. As in Flux, the one committed last wins.

use pawl_base::{ReconcileError, digest};
use url::Url;

use super::object::{self, Kind};
use super::reference::Choice;
use super::remote::{Access, Download, Remote, failed};
use crate::Fetcher;

impl Fetcher {
    /// The position of the latest in `builds`. Fetches them all, but only once while they stay the same.
    pub(super) async fn latest_build(
        &self,
        builds: &[Choice],
        url: &Url,
        access: &Access,
    ) -> Result<usize, ReconcileError> {
        let commits: Vec<_> = builds.iter().map(|build| build.commit).collect();
        let key = digest::of(format!("{commits:?}").as_bytes());
        let compare = async {
            let wants = builds.iter().flat_map(|build| build.wants.clone()).collect();
            let all = Choice { wants, ..builds[0].clone() };
            let Download { pack, .. } = Remote::open(self, url, access).await?.fetch(&all).await?;
            let read = self.memory.run_on(&access.namespace, pack, move |pack, meter| {
                let time =
                    |id| object::time_of_commit(&pack.value.read(Kind::Commit, id, meter)?);
                commits.iter().copied().map(time).collect::<Result<Vec<_>, _>>()
            });
            let times = read.await?.1.value.map_err(|error| failed(url, error))?;
            Ok((0..times.len()).max_by_key(|position| times[*position]).unwrap_or_default())
        };
        self.latest_builds.get_or_load(&key, compare).await.map(|position| *position)
    }
}
