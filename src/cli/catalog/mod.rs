//! The objects that a Git checkout would put into a cluster, for `pawl build --render` and `pawl plan`.

mod checkout;
pub(super) mod encrypted;
mod kustomizations;
mod live;
mod releases;
mod schema;
mod sources;

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result};
use kube::Resource;
use pawl_api::Key;
use pawl_base::redact::Redactor;
use pawl_cluster::{Object, ObjectId, inventory};
use pawl_controller::Gates;
use pawl_fetch::{Fetcher, RemoteBases};
use pawl_kustomization::build;
use pawl_kustomize::{Folder, Overlay, WithRemotes};
use serde::de::DeserializeOwned;

pub(super) use checkout::Checkout;
pub(super) use kustomizations::Missing;
pub(super) use live::Live;
pub(super) use sources::{Upstream, check_sources};

#[derive(Clone)]
pub(super) struct Settings {
    pub(super) gates: Gates,
    pub(super) remote_bases: RemoteBases,
    /// The IDs of the objects to leave unchecked.
    pub(super) skipped: Vec<String>,
    pub(super) default_namespace: String,
}

pub(super) struct Catalog {
    /// Without one, every source is what the cluster has.
    checkout: Option<Checkout>,
    settings: Settings,
    upstream: Rc<Upstream>,
    downloads: sources::Downloads,
    objects: Vec<Object>,
    /// The number of leading `objects` that come from `--with`, and are looked up but not built.
    consulted: usize,
    /// The objects of a cluster, which stand in for those that are not built.
    live: Vec<Object>,
    /// By inventory entry, for each object that a Kustomization has built.
    origins: HashMap<String, Rc<Origin>>,
    followed: HashSet<Key>,
    /// Those of `followed` that would prune what they have not built.
    pruning: HashSet<Key>,
    warnings: RefCell<Vec<(ObjectId, String)>>,
}

/// The Kustomization that has built an object.
pub(super) struct Origin {
    pub(super) id: ObjectId,
    pub(super) redactor: Redactor,
}

impl Catalog {
    pub(super) fn new(
        checkout: Option<Checkout>,
        settings: Settings,
        upstream: Rc<Upstream>,
    ) -> Self {
        let (downloads, objects, consulted, live, origins, followed, pruning, warnings) =
            Default::default();
        Self {
            checkout,
            settings,
            upstream,
            downloads,
            objects,
            consulted,
            live,
            origins,
            followed,
            pruning,
            warnings,
        }
    }

    fn fetcher(&self) -> &Fetcher {
        self.upstream.fetcher()
    }

    pub(super) async fn consult(&mut self, folder: &Path) -> Result<()> {
        self.add(folder).await.map(|()| self.consulted = self.objects.len())
    }

    /// As for a Kustomization, the folder needs no kustomization.yaml.
    pub(super) async fn add(&mut self, folder: &Path) -> Result<()> {
        let unreadable = || format!("cannot read {}", folder.display());
        let real = folder.canonicalize().with_context(unreadable)?;
        // As in a cluster, no path and no link may leave a Git checkout.
        let root = self.checkout.as_ref().filter(|it| it.is_git).map(|it| &it.root);
        let (files, path) = match root.and_then(|root| Some((root, real.strip_prefix(root).ok()?)))
        {
            Some((root, path)) => (Folder::confined(root), path),
            None => (Folder::unconfined(folder), Path::new(".")),
        };
        let (files, path) = (files.with_context(unreadable)?, text(path)?.to_owned());
        let built =
            self.fetcher().with_remotes("", self.settings.remote_bases, move |remotes, _| {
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

    /// Each replaces an earlier object of the same identity.
    pub(super) fn put(&mut self, objects: impl IntoIterator<Item = Object>) {
        let identity = |it: &Object| inventory::entry_id(&it.id);
        let positions: HashMap<_, _> =
            self.built().iter().map(identity).zip(self.consulted..).collect();
        for object in objects {
            match positions.get(&identity(&object)) {
                Some(position) => self.objects[*position] = object,
                None => self.objects.push(object),
            }
        }
    }

    pub(super) fn built(&self) -> &[Object] {
        &self.objects[self.consulted..]
    }

    pub(super) fn origin(&self, id: &ObjectId) -> Option<&Origin> {
        self.origins.get(&inventory::entry_id(id)).map(|origin| &**origin)
    }

    /// It knows the secrets that the object's build has used.
    pub(super) fn redactor(&self, id: &ObjectId) -> Redactor {
        self.origin(id).map(|origin| origin.redactor.clone()).unwrap_or_default()
    }

    pub(super) fn is_skipped(&self, object: &Object) -> bool {
        self.settings.skipped.contains(&object.id.to_string())
    }

    /// `message` continues the object's name.
    fn warn(&self, id: &ObjectId, message: String) {
        self.warnings.borrow_mut().push((id.clone(), message));
    }

    /// What had to be assumed or done without since the last call.
    pub(super) fn take_warnings(&self) -> Vec<(ObjectId, String)> {
        self.warnings.take()
    }

    pub(super) fn key(&self, object: &Object) -> Key {
        Key::new(&self.settings.default_namespace, "")
            .refer(Some(&object.id.namespace), &object.id.name)
    }

    /// Finds an object. A SOPS-encrypted object counts as missing.
    pub(super) fn find(&self, kind: &str, key: &Key) -> Option<&Object> {
        match self.find_built(kind, key) {
            Some(object) => Some(object).filter(|it| !encrypted::is_unreadable(it.body())),
            None => self.find_live(kind, key).filter(|it| !self.would_be_pruned(it)),
        }
    }

    /// An encrypted one too.
    pub(super) fn find_built(&self, kind: &str, key: &Key) -> Option<&Object> {
        self.objects
            .iter()
            .rfind(|it| it.id.kind == kind && it.id.name == key.name && self.key(it) == *key)
    }

    fn get<K: Resource<DynamicType = ()> + DeserializeOwned>(&self, key: &Key) -> Result<K> {
        let kind = K::kind(&());
        let missing = || match self.upstream.cluster() {
            Some(_) => format!("{kind} {key} is neither in the cluster nor among the objects"),
            None => format!("{kind} {key} is not among the objects; name its folder with --with"),
        };
        self.parse(self.find(&kind, key).with_context(missing)?)
            .with_context(|| format!("{kind} {key}"))
    }

    /// The built objects of a kind, in any version.
    pub(super) fn all<K: Resource<DynamicType = ()>>(&self) -> impl Iterator<Item = &Object> {
        self.built().iter().filter(|it| is_a::<K>(&it.id))
    }

    /// Parses an object, and rejects what its CRD's schema would reject.
    pub(super) fn parse<K: Resource<DynamicType = ()> + DeserializeOwned>(
        &self,
        object: &Object,
    ) -> Result<K> {
        let mut body = encrypted::with_placeholders(object.body());
        body["metadata"]["namespace"] = self.key(object).namespace.into();
        // The API server has checked it, perhaps against Flux's own CRD.
        if body["metadata"]["uid"].is_string() && self.upstream.cluster().is_some() {
            return Ok(serde_json::from_value(body)?);
        }
        schema::parse(body)
    }
}

pub(super) fn is_a<K: Resource<DynamicType = ()>>(id: &ObjectId) -> bool {
    id.kind == K::kind(&()) && id.group() == K::group(&())
}

pub(super) fn text(path: &Path) -> Result<&str> {
    path.to_str().with_context(|| format!("the path {} is not UTF-8", path.display()))
}
