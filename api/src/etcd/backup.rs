//! An EtcdCluster's backups.

use super::{LABEL, NAME};
use crate::Duration;
use crate::meta::{LocalRef, Time};

resource_parts! {
    /// A place in an object store.
    pub struct Store {
        /// s3://BUCKET/PREFIX, gs://BUCKET/PREFIX or az://CONTAINER/PREFIX.
        #[schemars(length(max = 512), pattern("^(s3|gs|az)://[a-z0-9][-._a-z0-9]*(/[-_A-Za-z0-9][-._A-Za-z0-9]*)*/?$"))]
        pub url: String,
        /// The store's URL. Default: the cloud's own.
        #[schemars(length(max = 512), pattern("^https?://[^?#@ ]+$"))]
        pub endpoint: Option<String>,
        /// S3's region. Default: us-east-1.
        #[schemars(length(max = 63), pattern(LABEL))]
        pub region: Option<String>,
        /// The keys. S3: accesskey, secretkey. GCS: serviceaccount. Azure: accountName, and accountKey or sasKey. Any: ca.crt.
        pub secret_ref: Option<LocalRef>,
        /// A ServiceAccount whose cloud identity logs in, in place of keys. The pods then run as it.
        #[schemars(length(max = 253), pattern(NAME))]
        pub service_account_name: Option<String>,
        /// The keys that the backup is encrypted with. Default: it is only compressed.
        pub encryption: Option<Encryption>,
    }

    /// How a backup is encrypted.
    pub struct Encryption {
        /// A Secret with age identities, under keys that end in .agekey.
        pub secret_ref: LocalRef,
    }

    /// Where and how often to back up.
    pub struct Backup {
        /// Where.
        #[serde(flatten)]
        pub store: Store,
        /// When to take a full snapshot, as a cron expression in UTC. Default: each hour.
        #[schemars(length(max = 128))]
        pub full_schedule: Option<String>,
        /// How often to save what has changed. Default: 5s.
        pub delta_period: Option<Duration>,
        /// How far back a restore can go. Default: 72h.
        pub retention: Option<Duration>,
        /// The full snapshots that stay beyond the retention. Default: none.
        pub keep: Option<Tiers>,
        /// When to rehearse a restore, as a cron expression in UTC. Default: every 24 hours.
        #[schemars(length(max = 128))]
        pub verify_schedule: Option<String>,
    }

    /// For how many hours, days and weeks the last full snapshot of each stays. Those without one do not count.
    pub struct Tiers {
        /// Hours.
        pub hourly: Option<u16>,
        /// Days, in UTC.
        pub daily: Option<u16>,
        /// Weeks, from Monday to Sunday.
        pub weekly: Option<u16>,
    }

    /// A backup to begin from.
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "!has(self.revision) || !has(self.time)",
        "message": "give revision or time, not both",
    }, {
        "rule": "!has(self.snapshotFile) || !(has(self.revision) || has(self.time) || (has(self.snapshotOnly) && self.snapshotOnly))",
        "message": "snapshotFile is restored whole: it takes no revision, time or snapshotOnly",
    }]))]
    pub struct RestoreFrom {
        /// Where it is.
        #[serde(flatten)]
        pub store: Store,
        /// The last revision to restore. Default: the newest.
        #[schemars(range(min = 1))]
        pub revision: Option<i64>,
        /// The moment to restore. Default: the newest.
        pub time: Option<Time>,
        /// Restore the last full snapshot that was taken by that revision or moment, and no later changes.
        pub snapshot_only: bool,
        /// The name of a file from `etcdctl snapshot save` in the folder at url, to restore instead of a backup of pawl's. It may be packed by gzip or age.
        #[schemars(length(max = 255), pattern("^[-_A-Za-z0-9][-+:._A-Za-z0-9]*$"))]
        pub snapshot_file: Option<String>,
    }

    /// The state of a shard's backup.
    pub struct BackupStatus {
        /// The newest revision in the store.
        pub revision: Option<i64>,
        /// When the store last had all that etcd had.
        pub current_at: Option<Time>,
        /// When the newest full snapshot was taken.
        pub full_snapshot_at: Option<Time>,
        /// The public age keys of which each restores the newest state. A post-quantum one is cut short.
        pub encrypted_for: Vec<String>,
        /// Why it falls behind.
        pub failure: Option<String>,
        /// Why objects that are older than the retention could not be deleted.
        pub retention_failure: Option<String>,
        /// When a restore was last begun as a rehearsal.
        pub rehearsal_began_at: Option<Time>,
        /// The last rehearsal that has ended.
        pub rehearsal: Option<Rehearsal>,
    }

    /// A restore that was only tried, and compared with etcd.
    pub struct Rehearsal {
        /// When it began.
        pub began_at: Option<Time>,
        /// The store that it read: the URL, and the endpoint if there is one.
        pub store: Option<String>,
        /// How it ended.
        pub result: RehearsalResult,
        /// What it found, for people.
        pub message: String,
    }
}

choices! {
    /// How a rehearsal ended.
    pub enum RehearsalResult {
        /// It could not be carried out, which says nothing about the backup.
        #[default]
        Skipped,
        /// The backup gave the keys that etcd has.
        Verified,
        /// It gave others, or none.
        Failed,
    }
}
