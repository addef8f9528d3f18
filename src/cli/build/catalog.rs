//! The objects that a Git checkout would put into a cluster, worked out without one.

use std::collections::{HashMap, HashSet};
use std::path::{Component, Path};

use anyhow::{Context, Result, anyhow};
use kube::Resource;
use pawl_api::Key;
use pawl_api::kustomize::Kustomization;
use pawl_artifact::{SourceKind, source_of_kustomization};
use pawl_base::Data;
use pawl_cluster::Object;
use pawl_controller::Gates;
use pawl_fetch::{BuildFiles, Fetcher, RemoteBases};
use pawl_kustomization::build::{self, BuildInputs};
use pawl_kustomize::{Folder, Overlay, WithRemotes};
use serde::de::DeserializeOwned;

use super::checkout::Checkout;
use super::sources::Downloads;
use super::{Args, count_failure, encrypted, schema};
use crate::cli::output;

pub(super) struct Catalog {
    pub(super) checkout: Checkout,
    pub(super) gates: Gates,
    pub(super) fetcher: Fetcher,
    pub(super) downloads: Downloads,
    remote_bases: RemoteBases,
    skipped: Vec<String>,
    default_namespace: String,
    objects: Vec<Object>,
    /// The number of leading `objects` that come from `--with`, and are looked up but not built.
    consulted: usize,
}

impl Catalog {
    pub(super) fn new(checkout: Checkout, default_namespace: &str, args: &Args) -> Self {
        Self {
            checkout,
            gates: args.feature_gates,
            fetcher: Fetcher::standalone(),
            downloads: Downloads::default(),
            remote_bases: RemoteBases::unless(args.no_remote_bases),
            skipped: args.skip.clone(),
            default_namespace: default_namespace.to_owned(),
            objects: Vec::new(),
            consulted: 0,
        }
    }

    pub(super) async fn consult(&mut self, folder: &Path) -> Result<()> {
        self.add(folder).await.map(|()| self.consulted = self.objects.len())
    }

    /// As for a Kustomization, the folder needs no kustomization.yaml.
    pub(super) async fn add(&mut self, folder: &Path) -> Result<()> {
        let unreadable = || format!("cannot read {}", folder.display());
        let (real, root) = (folder.canonicalize().with_context(unreadable)?, &self.checkout.root);
        // As in a cluster, no path and no link may leave a Git checkout.
        let (files, path) = match real.strip_prefix(root) {
            Ok(path) if root.join(".git").exists() => (Folder::confined(root), path),
            _ => (Folder::unconfined(folder), Path::new(".")),
        };
        let (files, path) = (files.with_context(unreadable)?, super::text(path)?.to_owned());
        let built = self.fetcher.with_remotes("", self.remote_bases, move |remotes, _| {
            Overlay::default().build(&WithRemotes(&files, remotes), &path, None)
        });
        for mut built in built.await?.value.with_context(|| format!("in {}", folder.display()))? {
            build::encode_string_data(&mut built.value);
            let mut object = Object::new(built.value).with_context(|| built.source.to_string())?;
            object.origin = Some(built.source.to_string().into());
            self.objects.push(object);
        }
        Ok(())
    }

    pub(super) fn built(&self) -> &[Object] {
        &self.objects[self.consulted..]
    }

    /// Those that were only consulted too.
    pub(super) fn known(&self) -> &[Object] {
        &self.objects
    }

    pub(super) fn is_skipped(&self, object: &Object) -> bool {
        self.skipped.contains(&object.id.to_string())
    }

    pub(super) fn key(&self, object: &Object) -> Key {
        Key::new(&self.default_namespace, "").refer(Some(&object.id.namespace), &object.id.name)
    }

    /// Finds an object. A SOPS-encrypted object counts as missing.
    pub(super) fn find(&self, kind: &str, key: &Key) -> Option<&Object> {
        let found = self.objects.iter().rfind(|it| it.id.kind == kind && self.key(it) == *key);
        found.filter(|it| {
            !encrypted::is_encrypted(it.body()) && !pawl_sops::is_encrypted_secret(it.body())
        })
    }

    pub(super) fn get<K: Resource<DynamicType = ()> + DeserializeOwned>(
        &self,
        key: &Key,
    ) -> Result<K> {
        let kind = K::kind(&());
        let missing =
            || format!("{kind} {key} is not among the objects; name its folder with --with");
        self.parse(self.find(&kind, key).with_context(missing)?)
            .with_context(|| format!("{kind} {key}"))
    }

    /// The built objects of a kind, in any version.
    pub(super) fn all<K: Resource<DynamicType = ()>>(&self) -> impl Iterator<Item = &Object> {
        self.built().iter().filter(|it| it.id.group_kind() == (&*K::group(&()), &*K::kind(&())))
    }

    /// Parses an object, and rejects what its CRD's schema would reject.
    pub(super) fn parse<K: Resource<DynamicType = ()> + DeserializeOwned>(
        &self,
        object: &Object,
    ) -> Result<K> {
        let mut body = encrypted::with_placeholders(object.body());
        body["metadata"]["namespace"] = self.key(object).namespace.into();
        schema::parse(body)
    }

    /// Whether the checkout stands in for a GitRepository. One that is not among the objects is taken to be the checkout.
    pub(super) fn is_checkout(&self, key: &Key) -> bool {
        let spec = |key: &Key| self.find("GitRepository", key).map(|it| &it.body()["spec"]);
        let is_for_the_folder = |object: &&Object| {
            let path = Path::new(object.body()["spec"]["path"].as_str().unwrap_or_default());
            path.components()
                .filter(|it| matches!(it, Component::Normal(_)))
                .eq(self.checkout.folder.components())
        };
        let home = self
            .all::<Kustomization>()
            .filter(is_for_the_folder)
            .find_map(|object| spec(&source_of_kustomization(&self.parse(object).ok()?).1));
        spec(key).is_none_or(|it| self.checkout.stands_for(it, home))
    }

    /// Adds the objects of each Kustomization. Returns how many failed.
    pub(super) async fn follow_kustomizations(&mut self) -> usize {
        let (mut seen, mut failures) = (HashSet::new(), 0);
        loop {
            let waiting = || {
                self.all::<Kustomization>()
                    .filter(|it| !seen.contains(&self.key(it)) && !self.is_skipped(it))
            };
            // One may get its variables, or its source, from another.
            let is_supplied = |it: &&Object| {
                self.parse(it)
                    .is_ok_and(|ks| self.build_inputs(&ks).1.is_empty() && self.knows_source(&ks))
            };
            let may_supply = |it: &&Object| {
                self.parse(it)
                    .is_ok_and(|ks| source_of_kustomization(&ks).0 == SourceKind::GitRepository)
            };
            let next = waiting().find(is_supplied).or_else(|| waiting().find(may_supply));
            let Some(next) = next.or_else(|| waiting().next()).cloned() else { return failures };
            seen.insert(self.key(&next));
            let objects = self.objects_of(&next).await;
            failures += count_failure(&next, &objects);
            if let Ok(objects) = objects {
                output::progress(format_args!("✔ {}", next.id));
                self.put(objects);
            }
        }
    }

    fn knows_source(&self, ks: &Kustomization) -> bool {
        match source_of_kustomization(ks) {
            (SourceKind::ExternalArtifact, key) => {
                self.generators_in(&key.namespace).next().is_some()
            }
            (kind, key) => self.find(&kind.to_string(), &key).is_some(),
        }
    }

    /// Each replaces an earlier object of the same identity.
    fn put(&mut self, objects: Vec<Object>) {
        let identity = |it: &Object| (it.id.group().to_owned(), it.id.to_string());
        let positions: HashMap<_, _> =
            self.built().iter().map(identity).zip(self.consulted..).collect();
        for object in objects {
            match positions.get(&identity(&object)) {
                Some(position) => self.objects[*position] = object,
                None => self.objects.push(object),
            }
        }
    }

    async fn objects_of(&self, object: &Object) -> Result<Vec<Object>> {
        let (ks, id): (Kustomization, _) = (self.parse(object)?, &object.id);
        let (kind, source) = source_of_kustomization(&ks);
        let files = self
            .files(kind, &source)
            .await
            .with_context(|| format!("cannot get {kind} {source}"))?;
        let (inputs, missing) = self.build_inputs(&ks);
        missing
            .iter()
            .for_each(|name| output::progress(format_args!("! {id} is built without {name}")));
        // A variable that is not set here may be in an object that only the cluster has.
        let mut sources = ks.spec.post_build.iter().flat_map(|it| &it.substitute_from);
        let mut gates = self.gates;
        gates.allow_unset_variables |= sources.any(|it| {
            self.find(&it.kind.to_string(), &Key::of(&ks).refer(None, &it.name)).is_none()
        });
        let built = self.fetcher.with_remotes("", self.remote_bases, move |remotes, meter| {
            let files = WithRemotes(&BuildFiles(&files, meter), remotes);
            build::run(&files, &ks.spec, inputs.clone(), gates)
        });
        Ok(built.await?.value.map_err(|error| anyhow!(error.message))?.objects)
    }

    /// Also gives the objects that are required but not here.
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
                }
                None if source.optional => {}
                None => missing.push(format!("{} {key}", source.kind)),
            }
        }
        (found, missing)
    }
}
