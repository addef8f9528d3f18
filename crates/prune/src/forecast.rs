//! What a sweep would do, for `pawl plan`. It changes nothing.

use pawl_cluster::{Error, ObjectId};

use super::decide::{ObjectState, Verdict};
use super::sweep::{Request, Sweep};

pub enum Fate {
    /// With the stored data that would go too.
    Deleted { data: Vec<ObjectId> },
    /// With a phrase that continues the object's name.
    Held { why: String, is_for_data: bool },
    /// It is gone already, is kept, or passes to another owner.
    Spared,
}

impl Sweep<'_> {
    pub async fn forecast(&mut self, id: &ObjectId, request: &Request<'_>) -> Result<Fate, Error> {
        self.is_forecast = true;
        let Some(judged) = self.judge_by_id(id, request).await? else { return Ok(Fate::Spared) };
        Ok(match judged.verdict() {
            Verdict::Delete if judged.facts.object_state != ObjectState::Terminating => {
                Fate::Deleted { data: judged.data.into_iter().map(|it| it.id).collect() }
            }
            Verdict::Hold(reason) => {
                let sentence = judged.hold(reason).description;
                let why = sentence.trim_start_matches(&format!("{id} ")).to_owned();
                Fate::Held { why, is_for_data: !judged.data.is_empty() }
            }
            _ => Fate::Spared,
        })
    }
}
