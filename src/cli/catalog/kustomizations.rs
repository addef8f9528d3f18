//! Builds the Kustomizations of a catalog, each after those that it needs.

use std::collections::HashSet;
use std::rc::Rc;

use anyhow::{Context, Result, anyhow};
use pawl_api::Key;
use pawl_api::helm::ValuesKind;
use pawl_api::kustomize::Kustomization;
use pawl_artifact::{SourceKind, source_of_kustomization};
use pawl_base::Data;
use pawl_cluster::{Object, inventory, text};
use pawl_fetch::BuildFiles;
use pawl_kustomization::build::{self, BuildInputs, Built};
use pawl_kustomize::WithRemotes;

use super::live::path_of;
use super::{Catalog, Origin};

/// A required input is not in the cluster yet, or cannot be read there. Something else may be about to make it.
#[derive(Debug, thiserror::Error)]
#[error("cannot be worked out without {0}")]
pub(in crate::cli) struct Missing(pub(super) String);

impl Catalog {
    /// Builds one more Kustomization, and adds its objects. `None` when all have been followed.
    pub(in crate::cli) async fn follow_next(&mut self) -> Option<(Object, Result<Built>)> {
        let waiting = self
            .all::<Kustomization>()
            .filter(|it| !self.followed.contains(&self.key(it)) && !self.is_skipped(it));
        // The schema is checked later, for the one that is built.
        let read = |object: &Object| {
            let mut ks = serde_json::from_value::<Kustomization>(object.body().clone()).ok();
            ks.iter_mut().for_each(|ks| ks.metadata.namespace = Some(self.key(object).namespace));
            (object.clone(), ks)
        };
        let waiting = Vec::from_iter(waiting.map(read));
        for ks in waiting.iter().filter_map(|(_, ks)| ks.as_ref()) {
            for (kind, key) in inputs_of(ks) {
                self.load(kind, &key).await;
            }
        }
        // One may get its variables, or its source, from another.
        let keys = Vec::from_iter(waiting.iter().map(|(object, _)| self.key(object)));
        let rank = |(_, ks): &&(Object, Option<Kustomization>)| match ks {
            Some(ks) if self.is_supplied(ks, &keys) => 0,
            Some(ks) if source_of_kustomization(ks).0 == SourceKind::GitRepository => 1,
            _ => 2,
        };
        let next = waiting
            .iter()
            .find(|it| self.applies_own_folder(&it.0) && rank(it) == 0)
            .or_else(|| waiting.iter().find(|it| rank(it) == 0))
            .or_else(|| waiting.iter().min_by_key(rank))?
            .0
            .clone();
        self.followed.insert(self.key(&next));
        let built = self.build(&next).await;
        if let Ok(built) = &built {
            let origin = Rc::new(Origin { id: next.id.clone(), redactor: built.redactor.clone() });
            self.origins.extend(
                built.objects.iter().map(|it| (inventory::entry_id(&it.id), origin.clone())),
            );
            self.pruning.extend((next.body()["spec"]["prune"] == true).then(|| self.key(&next)));
            self.put(built.objects.iter().cloned());
            if self.upstream.cluster().is_none() && self.applies_own_folder(&next) {
                self.drop_unbuilt();
            }
        }
        Some((next, built))
    }

    /// Whether a Kustomization applies the very folder that the catalog began with, as `flux-system` does.
    fn applies_own_folder(&self, ks: &Object) -> bool {
        let source = &ks.body()["spec"]["sourceRef"];
        self.checkout.as_ref().is_some_and(|it| it.folder == path_of(ks))
            && source["kind"] == "GitRepository"
            && self.is_checkout(
                &self.key(ks).refer(source["namespace"].as_str(), text(&source["name"])),
            )
    }

    /// Drops the folder's own manifests. Their Kustomization may have given them another name or namespace, and
    /// they would count twice. Those that have built objects stay, as their origins.
    fn drop_unbuilt(&mut self) {
        let parents: HashSet<_> =
            self.origins.values().map(|it| inventory::entry_id(&it.id)).collect();
        let is_unbuilt = |it: &mut Object| {
            let entry = inventory::entry_id(&it.id);
            !self.origins.contains_key(&entry) && !parents.contains(&entry)
        };
        self.objects.extract_if(self.consulted.., is_unbuilt).for_each(drop);
    }

    /// Whether all that it reads is known, and none of that is about to be built by another of the `waiting`.
    fn is_supplied(&self, ks: &Kustomization, waiting: &[Key]) -> bool {
        let is_final = |kind: &str, key: &Key| {
            let owner = self
                .find_live(kind, key)
                .filter(|_| self.find_built(kind, key).is_none())
                .and_then(super::live::owner);
            owner.is_none_or(|owner| owner == Key::of(ks) || !waiting.contains(&owner))
        };
        let (kind, source) = source_of_kustomization(ks);
        let knows_source = match kind {
            SourceKind::ExternalArtifact
                if self.generators_in(&source.namespace).next().is_some() =>
            {
                true
            }
            _ => {
                self.find(&kind.to_string(), &source).is_some()
                    && is_final(&kind.to_string(), &source)
            }
        };
        knows_source
            && self.build_inputs(ks).1.is_empty()
            && inputs_of(ks).all(|(kind, key)| is_final(&kind.to_string(), &key))
    }

    async fn build(&self, object: &Object) -> Result<Built> {
        let mut ks: Kustomization = self.parse(object)?;
        let (kind, source) = source_of_kustomization(&ks);
        let files = self
            .files(kind, &source)
            .await
            .with_context(|| format!("cannot get {kind} {source}"))?;
        let ((mut inputs, missing), parent) = (self.build_inputs(&ks), self.redactor(&object.id));
        // Its parent may have substituted a secret into its spec.
        let inline = ks
            .spec
            .post_build
            .iter_mut()
            .flat_map(|it| it.substitute.extract_if(.., |_, it| !parent.is_public(it)));
        inputs.add_variables(
            ValuesKind::Secret,
            &inline.map(|(name, it)| (name, it.into_bytes())).collect(),
        );
        let mut gates = self.settings.gates;
        if self.upstream.cluster().is_none() {
            missing
                .iter()
                .for_each(|name| self.warn(&object.id, format!("is built without {name}")));
            // A variable that is not set here may be in an object that only the cluster has.
            gates.allow_unset_variables |=
                variables_of(&ks).any(|(kind, key)| self.find(&kind.to_string(), &key).is_none());
        } else if !missing.is_empty() {
            return Err(Missing(missing.join(", ")).into());
        }
        let built =
            self.fetcher().with_remotes("", self.settings.remote_bases, move |remotes, meter| {
                let files = WithRemotes(&BuildFiles(&files, meter), remotes);
                build::run(&files, &ks.spec, inputs.clone(), None, gates)
            });
        built.await?.value.map_err(|error| anyhow!(error.message))
    }

    /// Also gives the objects that are required but not here. Only a cluster has keys to decrypt with.
    fn build_inputs(&self, ks: &Kustomization) -> (BuildInputs, Vec<String>) {
        let (mut found, mut missing) = (BuildInputs::default(), Vec::new());
        for source in ks.spec.post_build.iter().flat_map(|it| &it.substitute_from) {
            let key = Key::of(ks).refer(None, &source.name);
            match self.find(&source.kind.to_string(), &key) {
                Some(object) => {
                    let (data, unreadable) = Data::readable_part(object.body());
                    missing.extend(
                        unreadable
                            .iter()
                            .map(|why| format!("a part of {} {key}: {why}", source.kind)),
                    );
                    found.add_variables(source.kind, &data);
                    let built = self.redactor(&object.id);
                    let secret = data
                        .iter()
                        .filter(|(_, it)| !built.is_public(&String::from_utf8_lossy(it)));
                    found.add_variables(
                        ValuesKind::Secret,
                        &secret.map(|(name, it)| (name.to_owned(), it.to_vec())).collect(),
                    );
                }
                None if source.optional
                    && self.find_built(&source.kind.to_string(), &key).is_none() => {}
                None => missing.push(format!("{} {key}", source.kind)),
            }
        }
        if let Some(secret) = keys_of(ks).and_then(|(_, key)| self.find_live("Secret", &key)) {
            found.set_keys(&Data::readable_part(secret.body()).0);
        }
        (found, missing)
    }
}

fn variables_of(ks: &Kustomization) -> impl Iterator<Item = (ValuesKind, Key)> {
    let sources = ks.spec.post_build.iter().flat_map(|it| &it.substitute_from);
    sources.map(|it| (it.kind, Key::of(ks).refer(None, &it.name)))
}

fn keys_of(ks: &Kustomization) -> Option<(ValuesKind, Key)> {
    Some((
        ValuesKind::Secret,
        Key::of(ks).refer(None, &ks.spec.decryption.as_ref()?.secret_ref.as_ref()?.name),
    ))
}

fn inputs_of(ks: &Kustomization) -> impl Iterator<Item = (ValuesKind, Key)> {
    variables_of(ks).chain(keys_of(ks))
}
