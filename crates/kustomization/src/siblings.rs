//! What the Kustomizations of one repository want. A commit can move an object from one of them to another.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use futures::future::BoxFuture;
use kube::Resource;
use pawl_api::Key;
use pawl_api::kustomize::Kustomization;
use pawl_api::source::Artifact;
use pawl_artifact::{
    ApplyBarrier, Availability, SourceKind, source_of_kustomization, sources_of_generator,
};
use pawl_base::{Cache, ReconcileError, digest};
use pawl_cluster::{Object, ObjectId};
use pawl_controller::Subscriptions;
use pawl_fetch::repository_identity;
use pawl_prune::{Declaration, Declared, ObjectSet, Owner, Repositories};
use serde_json::{Value, json};

use super::KustomizationController;
use super::build::Built;

const CACHE_BYTES: usize = 8 << 20;

/// What pruning needs to know of a build. It holds no Secret's data.
pub(crate) struct Contents {
    objects: Arc<ObjectSet>,
    children: Vec<Arc<Kustomization>>,
    has_remote_parts: bool,
}

/// Builds are cached, since one commit can make every Kustomization of a source prune, and each checks all the others.
pub(crate) type ContentsCache = Cache<Contents>;

pub(crate) fn cache() -> ContentsCache {
    Cache::new(CACHE_BYTES, |it| match it.has_remote_parts {
        // Too large to be kept, since what a URL serves can change without a commit.
        true => usize::MAX,
        // Generous estimates for an object ID and for a Kustomization.
        false => 128 * (1 + it.objects.count()) + 4096 * it.children.len(),
    })
}

/// Where a source's files come from. Two source objects can have the same origin.
struct Origin {
    repository: String,
    /// The port of an HTTP Git server. An SSH port is ignored, since it differs for the same repository.
    http_port: Option<u16>,
    /// The branch or tag, and what is left out.
    selection: Value,
}

impl Origin {
    fn has_repository_of(&self, other: &Self) -> bool {
        self.repository == other.repository
            && self.http_port.zip(other.http_port).is_none_or(|(a, b)| a == b)
    }

    fn has_files_of(&self, other: &Self) -> bool {
        self.has_repository_of(other) && self.selection == other.selection
    }
}

impl Repositories for KustomizationController {
    /// Builds each sibling with its spec from Git, so the result does not depend on which have reconciled yet.
    fn declarations<'a>(&'a self, key: &'a Key) -> BoxFuture<'a, Vec<Declaration>> {
        Box::pin(async move {
            let Some(own) = self.store.get(key) else { return Vec::new() };
            let (source, homes, mut found) =
                (source_of_kustomization(&own), self.origins(&own), Vec::new());
            let is_home = |origin: &Origin| homes.iter().any(|it| it.has_repository_of(origin));
            let is_sibling = |other: &Kustomization| {
                (source_of_kustomization(other) == source
                    || self.origins(other).iter().any(is_home))
                    && self
                        .options
                        .check_reference(&Key::of(other), &source_of_kustomization(other).1)
                        .is_ok()
            };
            let mut live = self.store.filter(|_| true);
            live.retain(|it| is_sibling(it));
            live.sort_by_key(|it| Key::of(&**it));
            let keys: HashSet<_> = live.iter().map(|it| Key::of(&**it)).collect();
            live.retain(|it| it.meta().deletion_timestamp.is_none());
            let has_parent = |it: &Arc<Kustomization>| {
                ApplyBarrier::owner(&**it)
                    .is_some_and(|owner| owner != Key::of(&**it) && keys.contains(&owner))
            };
            let (mut leftovers, roots): (Vec<_>, Vec<_>) = live.into_iter().partition(has_parent);
            let (mut queue, mut seen) =
                (roots.into_iter().map(|it| (it, true)).collect::<VecDeque<_>>(), HashSet::new());
            let newest = self.artifact(&own, &mut Subscriptions::detached().0).ok();
            while let Some((ks, is_declared)) =
                queue.pop_front().or_else(|| Some((leftovers.pop()?, false)))
            {
                // A Kustomization whose spec cannot be parsed names no source, so assume that it uses its parent's.
                let may_be_sibling = ks.spec.source_ref.name.is_empty() || is_sibling(&ks);
                if !may_be_sibling || !seen.insert(Key::of(&*ks)) {
                    continue;
                }
                let is_twin = |other: &(SourceKind, Key)| {
                    *other != source && self.origin(other).has_files_of(&homes[0])
                };
                let twin = newest.as_ref().filter(|_| is_twin(&source_of_kustomization(&ks)));
                let mut builds = self.builds(&ks, twin).await;
                let is_at_another_commit = |other: &(SourceKind, Key)| {
                    is_twin(other) && self.revision(other) != self.revision(&source)
                };
                let stores = &self.sources.stores;
                let is_outdated =
                    stores.generators_behind(source_of_kustomization(&ks)).iter().any(|it| {
                        stores.is_outdated(it, &mut Subscriptions::detached().0)
                            || sources_of_generator(it).any(|it| is_at_another_commit(&it))
                    });
                // An artifact of an earlier commit does not show what has moved there.
                builds.extend(is_outdated.then(|| (Declared::Broken, Vec::new())));
                for (objects, children) in builds {
                    queue.extend(children.into_iter().map(|it| (it, is_declared)));
                    // Ignore a broken Kustomization that no parent declares any more:
                    // its files were probably removed too.
                    if is_declared || !matches!(objects, Declared::Broken) {
                        found.push(Declaration { owner: self.with_version(&ks), objects });
                    }
                }
            }
            found
        })
    }
}

impl KustomizationController {
    /// That of its source, and then those of all that its source is generated from.
    fn origins(&self, ks: &Kustomization) -> Vec<Origin> {
        let source = source_of_kustomization(ks);
        let generators = self.sources.stores.generators_behind(source.clone());
        let upstream = generators.iter().flat_map(|it| sources_of_generator(it));
        std::iter::once(source).chain(upstream).map(|it| self.origin(&it)).collect()
    }

    fn revision(&self, (kind, key): &(SourceKind, Key)) -> Option<String> {
        match self.sources.stores.availability(*kind, key, &mut Subscriptions::detached().0) {
            Availability::Ready(artifact) | Availability::Stale(artifact, _) => {
                Some(artifact.revision)
            }
            _ => None,
        }
    }

    fn origin(&self, (kind, key): &(SourceKind, Key)) -> Origin {
        let stores = &self.sources.stores;
        let mut http_port = None;
        let known = match kind {
            SourceKind::GitRepository => stores.git.get(key).and_then(|it| {
                let url = url::Url::parse(&it.spec.url).ok();
                http_port =
                    url.filter(|it| it.scheme().starts_with("http")).and_then(|it| it.port());
                Some((
                    repository_identity(&it.spec.url)?,
                    json!([
                        it.spec.reference,
                        it.spec.ignore,
                        it.spec.sparse_checkout,
                        it.spec.include
                    ]),
                ))
            }),
            SourceKind::OciRepository => stores.oci.get(key).map(|it| {
                (
                    it.spec.url.clone(),
                    json!([it.spec.reference, it.spec.ignore, it.spec.layer_selector]),
                )
            }),
            SourceKind::Bucket => stores.buckets.get(key).map(|it| {
                (
                    format!("{} {}", it.spec.endpoint, it.spec.bucket_name),
                    json!([it.spec.prefix, it.spec.ignore]),
                )
            }),
            _ => None,
        };
        let (repository, selection) =
            known.unwrap_or_else(|| (format!("{kind} {key}"), Value::Null));
        Origin { repository, http_port, selection }
    }

    /// Builds `ks` from its own source, and from `twin`: an equivalent source's artifact that may be at another commit.
    async fn builds(
        &self,
        ks: &Arc<Kustomization>,
        twin: Option<&Artifact>,
    ) -> Vec<(Declared, Vec<Arc<Kustomization>>)> {
        let own = self.artifact(ks, &mut Subscriptions::detached().0).ok();
        let twin = twin.filter(|twin| own.as_ref().is_none_or(|own| own.revision != twin.revision));
        let has_this_spec = self.store.get(&Key::of(&**ks)).is_some_and(|live| {
            (&live.spec.path, source_of_kustomization(&live))
                == (&ks.spec.path, source_of_kustomization(ks))
        });
        let mut found = Vec::new();
        for (artifact, is_current) in
            own.iter().map(|it| (it, has_this_spec)).chain(twin.map(|it| (it, false)))
        {
            found.push(match self.contents(ks, artifact).await {
                Ok(it) if is_current => {
                    (Declared::Current(it.objects.clone()), it.children.clone())
                }
                Ok(it) => (Declared::Upcoming(it.objects.clone()), it.children.clone()),
                Err(_) => (Declared::Broken, Vec::new()),
            });
        }
        if found.is_empty() {
            found.push((Declared::Broken, Vec::new()));
        }
        found
    }

    async fn contents(
        &self,
        ks: &Arc<Kustomization>,
        artifact: &Artifact,
    ) -> Result<Arc<Contents>, ReconcileError> {
        let build_inputs = self.build_inputs(ks, &mut Subscriptions::detached().0).await?;
        let key = digest::of_json(&(&artifact.digest, &ks.spec, &build_inputs));
        let build = async {
            let Built { objects, has_remote_parts, .. } =
                self.build(ks.clone(), artifact, build_inputs).await?;
            let ids = ObjectSet::of(objects.iter().map(|object| &object.id));
            Ok(Contents {
                children: kustomizations(&objects),
                objects: Arc::new(ids),
                has_remote_parts,
            })
        };
        self.contents.get_or_load(&key, build).await
    }

    fn with_version(&self, declared: &Arc<Kustomization>) -> Owner {
        let mut ks = declared.clone();
        if ks.meta().resource_version.is_none() {
            let live = self.store.get(&Key::of(&*ks));
            Arc::make_mut(&mut ks).metadata.resource_version =
                live.and_then(|it| it.meta().resource_version.clone());
        }
        Owner::Kustomization(ks)
    }
}

pub(crate) fn is_kustomization(id: &ObjectId) -> bool {
    id.group_kind() == (&*Kustomization::group(&()), &*Kustomization::kind(&()))
}

fn kustomizations(objects: &[Object]) -> Vec<Arc<Kustomization>> {
    let found = objects.iter().filter(|object| is_kustomization(&object.id));
    let parse = |object: &Object| {
        let metadata = serde_json::from_value(object.body()["metadata"].clone()).ok()?;
        let stand_in = || Owner::without_spec(&object.id, &metadata, &Value::Null);
        match Owner::parse(&object.id, object.body()).or_else(stand_in)? {
            Owner::Kustomization(ks) => Some(Arc::unwrap_or_clone(ks)),
            Owner::Release(_) => None,
        }
    };
    let parsed = found.filter_map(parse);
    // A manifest exported from a cluster may still have a resourceVersion, which means nothing here.
    let fresh = |mut ks: Kustomization| {
        ks.metadata.resource_version = None;
        Arc::new(ks)
    };
    parsed.map(fresh).collect()
}
