//! The objects that a Git checkout would put into a cluster, worked out offline.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use kube::Resource;
use pawl_api::Key;
use pawl_api::kustomize::{Kustomization, ManifestsKind};
use pawl_base::Data;
use pawl_chart::Values;
use pawl_cluster::Object;
use pawl_controller::Gates;
use pawl_fetch::repository_identity;
use pawl_kustomization::build::{self, BuildInputs};
use pawl_kustomize::{Folder, Overlay};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::cli::output;

pub(super) struct Catalog {
    /// The local checkout, which stands in for its GitRepository.
    pub(super) checkout: PathBuf,
    pub(super) gates: Gates,
    default_namespace: String,
    objects: Vec<Object>,
    /// The number of leading `objects` that come from `--with`, and are looked up but not built.
    consulted: usize,
    crds: Vec<Value>,
}

impl Catalog {
    pub(super) fn new(checkout: PathBuf, default_namespace: &str, gates: Gates) -> Self {
        let (default_namespace, crds) = (default_namespace.to_owned(), pawl_api::crds());
        Self { checkout, gates, default_namespace, objects: Vec::new(), consulted: 0, crds }
    }

    pub(super) fn consult(&mut self, folder: &Path) -> Result<()> {
        self.add(folder).map(|()| self.consulted = self.objects.len())
    }

    /// As for a Kustomization, the folder needs no kustomization.yaml.
    pub(super) fn add(&mut self, folder: &Path) -> Result<()> {
        let unreadable = || format!("cannot read {}", folder.display());
        let real = folder.canonicalize().with_context(unreadable)?;
        // As in a cluster, no path and no link may leave a Git checkout.
        let (files, path) = match real.strip_prefix(&self.checkout) {
            Ok(path) if self.checkout.join(".git").exists() => {
                (Folder::confined(&self.checkout), path)
            }
            _ => (Folder::unconfined(folder), Path::new(".")),
        };
        let built = Overlay::default()
            .build(&files.with_context(unreadable)?, super::text(path)?, None)
            .with_context(|| format!("in {}", folder.display()))?;
        for mut object in built {
            build::encode_string_data(&mut object.value);
            self.objects
                .push(Object::new(object.value).with_context(|| object.source.to_string())?);
        }
        Ok(())
    }

    pub(super) fn built(&self) -> &[Object] {
        &self.objects[self.consulted..]
    }

    fn key(&self, object: &Object) -> Key {
        Key::new(&self.default_namespace, "").refer(Some(&object.id.namespace), &object.id.name)
    }

    /// Finds an object. A SOPS-encrypted object counts as missing.
    pub(super) fn find(&self, kind: &str, key: &Key) -> Option<&Object> {
        let found = self.objects.iter().rfind(|it| it.id.kind == kind && self.key(it) == *key);
        found.filter(|it| {
            it.body().get("sops").is_none() && !pawl_sops::is_encrypted_secret(it.body())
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
        let served = K::api_version(&());
        anyhow::ensure!(object.id.api_version == served, "its apiVersion must be {served}");
        let crd = self.crds.iter().find(|crd| crd["spec"]["names"]["kind"] == *K::kind(&()));
        let mut schema =
            crd.context("it has no CRD")?["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
                .clone();
        close(&mut schema);
        let mut body = object.body().clone();
        drop_nulls(&mut body, &schema);
        body["metadata"]["namespace"] = self.key(object).namespace.into();
        let fields = Values::from_json(body.as_object().cloned().unwrap_or_default());
        let violations = pawl_chart::violations(&schema.to_string(), &fields)?;
        anyhow::ensure!(
            violations.is_empty(),
            "it does not fit its CRD: {}",
            violations.join("; ")
        );
        Ok(serde_json::from_value(body)?)
    }

    /// Adds the objects of each Kustomization whose source is the checkout. Returns how many failed.
    pub(super) fn follow_kustomizations(&mut self) -> usize {
        let (mut seen, mut failures) = (HashSet::new(), 0);
        loop {
            let waiting = || self.all::<Kustomization>().filter(|it| !seen.contains(&self.key(it)));
            // One may get its variables from another.
            let is_supplied =
                |it: &&Object| self.parse(it).is_ok_and(|ks| self.build_inputs(&ks).1.is_empty());
            let Some(next) = waiting().find(is_supplied).or_else(|| waiting().next()).cloned()
            else {
                return failures;
            };
            seen.insert(self.key(&next));
            match self.objects_of(&next) {
                Ok(objects) => objects.into_iter().for_each(|object| self.put(object)),
                Err(error) => {
                    output::progress(format_args!("✗ {}: {error:#}", next.id));
                    failures += 1;
                }
            }
        }
    }

    fn put(&mut self, object: Object) {
        match self.built().iter().position(|it| it.id.identity() == object.id.identity()) {
            Some(position) => self.objects[self.consulted + position] = object,
            None => self.objects.push(object),
        }
    }

    fn objects_of(&self, object: &Object) -> Result<Vec<Object>> {
        let ks: Kustomization = self.parse(object)?;
        let (spec, id) = (&ks.spec, &object.id);
        let source =
            Key::of(&ks).refer(spec.source_ref.namespace.as_deref(), &spec.source_ref.name);
        if spec.source_ref.kind != ManifestsKind::GitRepository || !self.is_checkout(&source) {
            output::progress(format_args!(
                "! {id} is not followed: its source is not this checkout"
            ));
            return Ok(Vec::new());
        }
        let (build_inputs, missing) = self.build_inputs(&ks);
        missing
            .iter()
            .for_each(|name| output::progress(format_args!("! {id} is built without {name}")));
        // A variable that is not set here may be in an object that only the cluster has.
        let mut sources = spec.post_build.iter().flat_map(|it| &it.substitute_from);
        let mut gates = self.gates;
        gates.allow_unset_variables |= sources.any(|it| {
            self.find(&it.kind.to_string(), &Key::of(&ks).refer(None, &it.name)).is_none()
        });
        let built = build::run(&Folder::confined(&self.checkout)?, spec, build_inputs, gates);
        Ok(built.map_err(|error| anyhow!(error.message))?.objects)
    }

    /// Assumes that a GitRepository is this checkout, unless its URL matches none of the checkout's remotes.
    pub(super) fn is_checkout(&self, repository: &Key) -> bool {
        let config = std::fs::read_to_string(self.checkout.join(".git/config")).unwrap_or_default();
        let urls = config.lines().filter_map(|line| line.trim().strip_prefix("url = "));
        let remotes: Vec<_> = urls.filter_map(repository_identity).collect();
        let url =
            self.find("GitRepository", repository).and_then(|it| it.body()["spec"]["url"].as_str());
        remotes.is_empty()
            || url.and_then(repository_identity).is_none_or(|place| remotes.contains(&place))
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

/// Sets `additionalProperties: false` throughout, since a CRD admits no field that it does not list.
fn close(schema: &mut Value) {
    if let Some(fields) = schema.get_mut("properties").and_then(Value::as_object_mut) {
        fields.values_mut().for_each(close);
        schema["additionalProperties"] = json!(false);
    }
    schema.get_mut("items").map(close);
}

/// The API server drops a null in any field that the schema lists.
fn drop_nulls(value: &mut Value, schema: &Value) {
    match value {
        Value::Object(fields) if schema["properties"].is_object() => {
            fields.retain(|_, field| !field.is_null());
            fields
                .iter_mut()
                .for_each(|(name, field)| drop_nulls(field, &schema["properties"][name]));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| drop_nulls(item, &schema["items"])),
        _ => {}
    }
}
