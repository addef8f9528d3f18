//! Keeps an artifact from its consumers unless it was checked in the way that is now asked for. The same goes for what
//! is made of it: a chart, an including GitRepository, or a generated artifact. The records are in the artifacts' metadata.

use std::collections::{BTreeSet, HashSet};

use pawl_api::meta::ConditionStatus::False;
use pawl_api::source::Artifact;
use pawl_api::{Key, Reconciled};
use pawl_base::digest;
use pawl_controller::{ConditionType, Subscriptions};

use crate::{Availability, Source, SourceKind, Stores, source_of_chart, sources_of_generator};

const FIELDS: [&str; 3] = ["pawl.dev/verified-for", "pawl.dev/verified-with", "pawl.dev/signed-by"];
const MADE_UNDER: &str = "pawl.dev/made-under";

/// How an artifact's signatures were checked.
pub struct Verified {
    /// The digest of what the source asked for.
    pub requirement: String,
    /// The digest of the keys.
    pub keys: String,
    /// For people.
    pub signers: String,
}

impl Verified {
    pub fn of(artifact: &Artifact) -> Option<Self> {
        let [requirement, keys, signers] = FIELDS.map(|name| artifact.metadata.get(name).cloned());
        Some(Self { requirement: requirement?, keys: keys?, signers: signers? })
    }

    /// `None` removes the fields, which a registry could have supplied as annotations.
    pub fn record(verified: Option<Self>, artifact: &mut Artifact) {
        artifact.metadata.retain(|name, _| !FIELDS.contains(&name.as_str()));
        let values = verified.into_iter().flat_map(|it| [it.requirement, it.keys, it.signers]);
        artifact.metadata.extend(FIELDS.map(str::to_owned).into_iter().zip(values));
    }
}

/// Whether a source's artifact meets what the source asks for now.
pub(crate) fn is_verified(source: &impl Source) -> bool {
    let requirement = source.requirement();
    let Some(wanted) = requirement.digest() else { return true };
    match source.common().and_then(|it| it.artifact.as_ref()).map(Verified::of) {
        None => false,
        Some(Some(verified)) => verified.requirement == wanted,
        // Flux's source-controller has made it, and leaves only the condition.
        Some(None) => {
            !requirement.is_provenance()
                && ConditionType::SourceVerified.is_true(source.conditions())
        }
    }
}

/// The checks of all sources that an artifact is made of, at any remove.
#[derive(Default)]
pub struct Lineage {
    /// For each that asks for signatures, the digests of what it asks for and of its keys.
    checks: BTreeSet<(String, String)>,
    /// One of them has no verified artifact.
    is_broken: bool,
    /// One of them, or the object itself, has failed or is suspended.
    is_stuck: bool,
}

impl Lineage {
    fn digest(&self) -> Option<String> {
        (!self.checks.is_empty()).then(|| digest::of_json(&self.checks))
    }

    /// Whether the artifact was made under these checks.
    pub fn covers(&self, artifact: &Artifact) -> bool {
        !self.is_broken
            && self.digest().is_none_or(|it| artifact.metadata.get(MADE_UNDER) == Some(&it))
    }

    /// Call it with a lineage from before the inputs were read.
    pub fn record(&self, artifact: &mut Artifact) {
        artifact.metadata.extend(self.digest().map(|it| (MADE_UNDER.to_owned(), it)));
    }

    /// What a source is, whose artifact is not covered.
    pub(crate) fn withheld(&self) -> Availability {
        match self.is_stuck {
            true => Availability::Failed(
                "it was made of a source that is not verified with its present keys".to_owned(),
            ),
            false => Availability::Pending,
        }
    }

    fn note_state(&mut self, object: &impl Reconciled) {
        self.is_stuck |= object.is_suspended()
            || ConditionType::Ready.find_if(False, object.conditions()).is_some();
    }

    fn add(&mut self, source: &impl Source, is_input: bool) {
        self.note_state(source);
        if is_input && source.requirement().digest().is_some() {
            self.is_broken |= !is_verified(source);
            let verified = source.common().and_then(|it| Verified::of(it.artifact.as_ref()?));
            self.checks.extend(verified.map(|it| (it.requirement, it.keys)));
        }
    }
}

impl Stores {
    pub fn lineage(&self, source: (SourceKind, Key), subscriptions: &mut Subscriptions) -> Lineage {
        self.walk(vec![(source, false)], subscriptions)
    }

    /// That of an artifact which is about to be made of these sources.
    pub fn lineage_from(&self, inputs: impl Iterator<Item = (SourceKind, Key)>) -> Lineage {
        self.walk(inputs.map(|it| (it, true)).collect(), &mut Subscriptions::detached().0)
    }

    fn walk(
        &self,
        mut queue: Vec<((SourceKind, Key), bool)>,
        subscriptions: &mut Subscriptions,
    ) -> Lineage {
        let (mut lineage, mut seen) = (Lineage::default(), HashSet::new());
        while let Some(((kind, key), is_input)) = queue.pop() {
            let mut inputs = Vec::new();
            match kind {
                _ if !seen.insert((kind, key.clone())) => {}
                SourceKind::GitRepository
                    if let Some(it) = subscriptions.track(&self.git, &key) =>
                {
                    lineage.add(&*it, is_input);
                    inputs.extend(
                        it.spec
                            .include
                            .iter()
                            .map(|it| (kind, key.refer(None, &it.repository.name))),
                    );
                }
                SourceKind::OciRepository
                    if let Some(it) = subscriptions.track(&self.oci, &key) =>
                {
                    lineage.add(&*it, is_input)
                }
                SourceKind::HelmChart if let Some(it) = subscriptions.track(&self.charts, &key) => {
                    lineage.add(&*it, is_input);
                    inputs.push(source_of_chart(&it));
                }
                SourceKind::ExternalArtifact if let Some(it) = self.generator_of(&key) => {
                    subscriptions.track(&self.generators, &Key::of(&*it));
                    lineage.note_state(&*it);
                    inputs.extend(sources_of_generator(&it));
                }
                _ => {}
            }
            queue.extend(inputs.into_iter().map(|it| (it, true)));
        }
        lineage
    }
}
