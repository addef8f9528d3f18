//! Calls for membership changes and database maintenance.

use super::messages::{
    Alarm, AlarmRequest, AlarmResponse, AuthStatus, MemberAddRequest, MemberRequest, SnapshotPiece,
};
use super::{Client, Error, ResponseStream};

const DEACTIVATE: i32 = 2;
const NO_SPACE: i32 = 1;

impl Client {
    /// Only the leader takes this call.
    pub async fn move_leader(&mut self, id: u64) -> Result<(), Error> {
        self.call("/etcdserverpb.Maintenance/MoveLeader", &MemberRequest { id }).await
    }

    pub async fn add_learner(&mut self, peer_url: String) -> Result<(), Error> {
        let request = MemberAddRequest { peer_urls: vec![peer_url], is_learner: true };
        self.call("/etcdserverpb.Cluster/MemberAdd", &request).await
    }

    /// etcd refuses until the learner has caught up.
    pub async fn promote(&mut self, id: u64) -> Result<(), Error> {
        self.call("/etcdserverpb.Cluster/MemberPromote", &MemberRequest { id }).await
    }

    pub async fn remove(&mut self, id: u64) -> Result<(), Error> {
        self.call("/etcdserverpb.Cluster/MemberRemove", &MemberRequest { id }).await
    }

    /// The member serves no requests while it defragments.
    pub async fn defragment(&mut self) -> Result<(), Error> {
        self.call("/etcdserverpb.Maintenance/Defragment", &()).await
    }

    /// Clears the NOSPACE alarms, which make etcd refuse writes.
    pub async fn clear_space_alarms(&mut self) -> Result<(), Error> {
        const METHOD: &str = "/etcdserverpb.Maintenance/Alarm";
        let raised: AlarmResponse = self.call(METHOD, &()).await?;
        for Alarm { member_id } in raised.alarms {
            let request = AlarmRequest { action: DEACTIVATE, member_id, alarm: NO_SPACE };
            self.call::<()>(METHOD, &request).await?;
        }
        Ok(())
    }

    /// The auth revision changes when users or roles do, which no watch reports.
    pub async fn auth_status(&mut self) -> Result<AuthStatus, Error> {
        self.call("/etcdserverpb.Auth/AuthStatus", &()).await
    }

    /// Streams the database, followed by its SHA-256.
    pub async fn snapshot(&mut self) -> Result<ResponseStream<SnapshotPiece>, Error> {
        self.logged_in().await?.stream("/etcdserverpb.Maintenance/Snapshot", &[()]).await
    }
}
