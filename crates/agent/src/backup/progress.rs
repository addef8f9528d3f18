//! What an agent knows of its backup. It outlives each `Writer`.

use std::time::{Duration, Instant};

use pawl_agent_protocol::Entry;
use pawl_api::etcd::BackupStatus;
use pawl_api::meta::whole_seconds;

use super::fulls::Full;

/// With the controller's five seconds between checks, a stall shows within twenty.
const LONGEST_SILENCE: Duration = Duration::from_secs(12);

#[derive(Default)]
pub(super) struct Progress {
    /// `None` unless this agent is the writer.
    pub(super) status: Option<BackupStatus>,
    /// The newest full snapshot that this agent took itself.
    pub(super) last_full: Option<Full>,
    answered_at: Option<Instant>,
}

impl Progress {
    /// The backup status. A silent store counts as a failure, since a hanging request gives no error for a long time.
    pub(super) fn report(&self) -> Option<BackupStatus> {
        let mut status = self.status.clone()?;
        if status.revision.is_some() && self.silence() > LONGEST_SILENCE {
            let seconds = LONGEST_SILENCE.as_secs();
            status
                .failure
                .get_or_insert(format!("the store has not answered for over {seconds} s"));
        }
        Some(status)
    }

    pub(super) fn note_answer(&mut self) {
        self.answered_at = Some(Instant::now());
    }

    pub(super) fn silence(&self) -> Duration {
        self.answered_at.map_or(Duration::MAX, |at| at.elapsed())
    }

    /// Records the snapshot that a new writer has `found` in the store. Pass `recipients` only if each key can restore
    /// the backup alone, since users remove an old key once the status shows the new one.
    pub(super) fn resume(
        &mut self,
        found: Option<Entry>,
        recipients: Option<Vec<String>>,
    ) -> Option<Full> {
        self.note_answer();
        let status = self.status.get_or_insert_default();
        if let Some(recipients) = recipients {
            status.encrypted_for = recipients;
        }
        status.full_snapshot_at = found.map(|entry| whole_seconds(entry.time));
        if found.is_none() {
            (status.revision, status.current_at) = (None, None);
        }
        let entry = found?;
        let own = self.last_full.filter(|full| full.entry.is_same_object(&entry));
        Some(own.unwrap_or(Full { entry, auth: None }))
    }
}
