//! Which kinds a cluster serves, and where.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::header::{ETAG, IF_NONE_MATCH};
use http::{HeaderValue, StatusCode};
use pawl_api::helm::ValuesKind;
use serde::Deserialize;

use super::object::group_of;
use super::request::Call;
use super::{Cluster, Error, Object, ObjectId};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
                          application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList";
/// How long discovery is cached at most, since the server's version can change while the APIs' ETag stays the same.
const VERSION_LIFETIME: Duration = Duration::from_secs(300);

/// An API resource: what it takes to build the URLs of one kind.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Resource {
    pub(crate) api_version: Cow<'static, str>,
    pub plural: Cow<'static, str>,
    pub namespaced: bool,
}

impl Resource {
    /// The resource of a kind that is known at compile time, and so needs no discovery.
    pub fn of_kind<
        K: kube::Resource<DynamicType = (), Scope = k8s_openapi::NamespaceResourceScope>,
    >() -> Self {
        let (api_version, plural) = (K::api_version(&()), K::plural(&()));
        Self { api_version, plural, namespaced: true }
    }

    pub fn of_values(kind: ValuesKind) -> Self {
        match kind {
            ValuesKind::Secret => Self::SECRETS,
            ValuesKind::ConfigMap => Self::CONFIG_MAPS,
        }
    }

    pub const SECRETS: Self = Self::core("secrets");
    pub const CONFIG_MAPS: Self = Self::core("configmaps");
    pub const SERVICE_ACCOUNTS: Self = Self::core("serviceaccounts");
    pub const PODS: Self = Self::core("pods");
    pub(crate) const EVENTS: Self = Self::core("events");
    pub const CLAIMS: Self = Self::core("persistentvolumeclaims");
    pub const DEPLOYMENTS: Self = Self::of("apps/v1", "deployments");
    pub const REPLICA_SETS: Self = Self::of("apps/v1", "replicasets");
    pub const STATEFUL_SETS: Self = Self::of("apps/v1", "statefulsets");
    pub const ROLLOUT_POLICIES: Self = Self::of("pawl.dev/v1alpha1", "rolloutpolicies");
    pub const ETCD_CLUSTERS: Self = Self::of("pawl.dev/v1alpha1", "etcdclusters");
    pub const HELM_RELEASES: Self = Self::of("helm.toolkit.fluxcd.io/v2", "helmreleases");

    const fn core(plural: &'static str) -> Self {
        Self::of("v1", plural)
    }

    const fn of(api_version: &'static str, plural: &'static str) -> Self {
        Self {
            api_version: Cow::Borrowed(api_version),
            plural: Cow::Borrowed(plural),
            namespaced: true,
        }
    }
}

/// The APIs of a cluster at one moment.
pub struct Apis {
    pub server: k8s_openapi::apimachinery::pkg::version::Info,
    /// By API version, then kind.
    resources: BTreeMap<String, BTreeMap<String, Resource>>,
    /// API versions whose aggregated server does not answer.
    unavailable: BTreeSet<String>,
    etag: Option<HeaderValue>,
    read_at: Instant,
}

impl Apis {
    /// Each API version, alone and with each kind, as templates see them.
    pub fn versions_and_kinds(&self) -> Vec<String> {
        let mut names = Vec::new();
        for (version, kinds) in &self.resources {
            names.push(version.clone());
            names.extend(kinds.keys().map(|kind| format!("{version}/{kind}")));
        }
        names
    }

    /// The API version and name of each kind that a namespace can hold, in one of its versions.
    pub fn namespaced_kinds(&self) -> Vec<(&str, &str)> {
        let available = self.resources.iter().filter(|(it, _)| !self.unavailable.contains(*it));
        let (mut seen, mut found) = (BTreeSet::new(), Vec::new());
        for (version, kinds) in available {
            let namespaced = kinds.iter().filter(|(_, resource)| resource.namespaced);
            let new = namespaced.filter(|(kind, _)| seen.insert((group_of(version), *kind)));
            found.extend(new.map(|(kind, _)| (version.as_str(), kind.as_str())));
        }
        found
    }

    /// The kind of this name in each group that has one, whatever the letter case, as IDs without a name.
    pub fn kinds_named(&self, name: &str) -> Vec<ObjectId> {
        let (mut seen, mut found) = (BTreeSet::new(), Vec::new());
        for (version, kinds) in &self.resources {
            let kind = kinds.keys().find(|kind| kind.eq_ignore_ascii_case(name));
            let kind = kind.filter(|_| seen.insert(group_of(version)));
            found.extend(kind.map(|kind| ObjectId::new(version, kind, pawl_api::Key::new("", ""))));
        }
        found
    }

    fn exactly(&self, api_version: &str, kind: &str) -> Option<&Resource> {
        self.resources.get(api_version)?.get(kind)
    }

    fn in_any_version(&self, id: &ObjectId) -> Option<&Resource> {
        self.exactly(&id.api_version, &id.kind).or_else(|| {
            let of_group =
                self.resources.iter().filter(|(version, _)| group_of(version) == id.group());
            let served = of_group.filter_map(|(_, kinds)| kinds.get(&id.kind));
            served.max_by_key(|it| {
                kube::core::Version::parse(it.api_version.rsplit('/').next().unwrap_or_default())
                    .priority()
            })
        })
    }

    fn check_available(&self, api_version: &str) -> Result<(), Error> {
        match self.unavailable.contains(api_version) {
            true => Err(Error::ApiUnavailable(api_version.to_owned())),
            false => Ok(()),
        }
    }

    fn add(&mut self, list: GroupList) {
        for group in list.items {
            for version in group.versions {
                let api_version = match group.metadata.name.as_deref().unwrap_or_default() {
                    "" => version.version,
                    name => format!("{name}/{}", version.version),
                };
                if version.freshness == "Stale" {
                    self.unavailable.insert(api_version.clone());
                }
                let kinds = self.resources.entry(api_version.clone()).or_default();
                // One kind may have a second resource that stores nothing, as OpenShift's `processedtemplates`.
                let (stored, others): (Vec<_>, _) = version
                    .resources
                    .into_iter()
                    .partition(|it| it.verbs.iter().any(|verb| verb == "get"));
                for found in stored.into_iter().chain(others) {
                    kinds.entry(found.response_kind.kind).or_insert(Resource {
                        api_version: api_version.clone().into(),
                        plural: found.resource.into(),
                        namespaced: found.scope == "Namespaced",
                    });
                }
            }
        }
    }
}

#[derive(Deserialize)]
struct GroupList {
    items: Vec<Group>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Group {
    metadata: kube::core::ObjectMeta,
    versions: Vec<Version>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Version {
    version: String,
    resources: Vec<Found>,
    freshness: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Found {
    resource: String,
    scope: String,
    response_kind: ResponseKind,
    verbs: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResponseKind {
    kind: String,
}

#[derive(Default)]
pub(crate) struct Discovery {
    known: parking_lot::Mutex<Option<Arc<Apis>>>,
    /// When the last successful refresh began. The lock allows only one refresh at a time.
    checked: tokio::sync::Mutex<Option<Instant>>,
}

impl Cluster {
    /// Refreshes discovery and returns the result. Concurrent callers share one conditional request.
    pub async fn apis(&self) -> Result<Arc<Apis>, Error> {
        let (discovery, asked) = (&self.shared.discovery, Instant::now());
        let mut checked = discovery.checked.lock().await;
        let known =
            discovery.known.lock().clone().filter(|apis| apis.read_at.elapsed() < VERSION_LIFETIME);
        if let Some(apis) = known.clone().filter(|_| checked.is_some_and(|began| began >= asked)) {
            return Ok(apis);
        }
        let began = Instant::now();
        // The result is shared, so it is read with the controller's own rights.
        let apis = Self { impersonated: None, ..self.clone() }.read_apis(known).await?;
        *discovery.known.lock() = Some(apis.clone());
        *checked = Some(began);
        Ok(apis)
    }

    async fn read_apis(&self, known: Option<Arc<Apis>>) -> Result<Arc<Apis>, Error> {
        let mut call = Call::get("/apis").accept(AGGREGATED);
        if let Some(etag) = known.as_ref().and_then(|apis| apis.etag.clone()) {
            call = call.header(IF_NONE_MATCH, etag);
        }
        let groups = self.send(&call).await?;
        if let Some(known) = known.filter(|_| groups.status() == StatusCode::NOT_MODIFIED) {
            return Ok(known);
        }
        let mut apis = Apis {
            server: self.json(&Call::get("/version")).await?,
            resources: BTreeMap::new(),
            unavailable: BTreeSet::new(),
            etag: groups.headers().get(ETAG).cloned(),
            read_at: Instant::now(),
        };
        apis.add(self.json(&Call::get("/api").accept(AGGREGATED)).await?);
        apis.add(serde_json::from_slice(groups.body())?);
        Ok(Arc::new(apis))
    }

    /// Looks in the cached discovery, and refreshes it only on a miss.
    async fn look_up(
        &self,
        api_version: &str,
        pick: impl Fn(&Apis) -> Option<&Resource>,
    ) -> Result<Option<Resource>, Error> {
        let known = self.shared.discovery.known.lock().clone();
        if let Some(resource) = known.as_deref().and_then(&pick) {
            return Ok(Some(resource.clone()));
        }
        let apis = self.apis().await?;
        pick(&apis).map_or_else(
            || apis.check_available(api_version).map(|()| None),
            |found| Ok(Some(found.clone())),
        )
    }

    pub async fn resource(&self, api_version: &str, kind: &str) -> Result<Resource, Error> {
        if let Some(resource) =
            self.look_up(api_version, |apis| apis.exactly(api_version, kind)).await?
        {
            return Ok(resource);
        }
        let id = ObjectId::new(api_version, kind, pawl_api::Key::new("", ""));
        let known = self.shared.discovery.known.lock().clone();
        let served =
            known.and_then(|apis| Some(apis.in_any_version(&id)?.api_version.as_ref().into()));
        Err(Error::UnknownKind { api_version: api_version.into(), kind: kind.into(), served })
    }

    /// Falls back to any served version of the kind, since an old manifest's API version may have been removed.
    pub async fn resource_in_any_version(&self, id: &ObjectId) -> Result<Option<Resource>, Error> {
        self.look_up(&id.api_version, |apis| apis.in_any_version(id)).await
    }

    /// Clears the namespace in `id` if its kind is cluster-scoped. Changes nothing if the kind's API is unavailable.
    pub async fn fit_scope(&self, id: &mut ObjectId) -> Result<(), Error> {
        match self.resource_in_any_version(id).await {
            Ok(Some(resource)) if !resource.namespaced => id.namespace.clear(),
            Ok(_) | Err(Error::ApiUnavailable(_)) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Sets `default` as the namespace of namespaced objects that have none, and clears that of cluster-scoped objects.
    /// The scope comes from a CRD among `objects`, or else from discovery. An unknown kind counts as namespaced.
    pub async fn set_namespaces(&self, objects: &mut [Object], default: &str) -> Result<(), Error> {
        for index in 0..objects.len() {
            let id = &objects[index].id;
            let namespaced = match objects.iter().find(|other| other.defines(id)) {
                Some(crd) => crd.body()["spec"]["scope"] != "Cluster",
                None => self
                    .resource_in_any_version(id)
                    .await?
                    .is_none_or(|resource| resource.namespaced),
            };
            if !namespaced {
                objects[index].set_namespace("");
            } else if id.namespace.is_empty() {
                objects[index].set_namespace(default);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_kind_means_the_resource_that_stores_it_in_the_preferred_version() {
        let resource = |name, verb| json!({ "resource": name, "verbs": [verb], "responseKind": { "kind": "Template" } });
        let resources = [resource("processedtemplates", "create"), resource("templates", "get")];
        let versions =
            ["v1", "v2", "v3beta1"].map(|it| json!({ "version": it, "resources": resources }));
        let groups =
            json!({ "items": [{ "metadata": { "name": "a.test" }, "versions": versions }] });
        let (server, resources, unavailable, etag) = Default::default();
        let mut apis = Apis { server, resources, unavailable, etag, read_at: Instant::now() };
        apis.add(serde_json::from_value(groups).unwrap());
        let old = ObjectId::new("a.test/v1alpha1", "Template", pawl_api::Key::new("", ""));
        let found = apis.in_any_version(&old).unwrap();
        assert_eq!((&*found.api_version, &*found.plural), ("a.test/v2", "templates"));
    }
}
