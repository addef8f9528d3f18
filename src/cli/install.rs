//! `pawl install` and `pawl uninstall`.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use clap::ValueEnum;
use pawl_api::helm::Propagation;
use pawl_api::meta::FINALIZER;
use serde_json::{Value, json};

use super::connect::Connection;
use super::installations;
use super::kinds::{self, Handle, Kind};
use super::output::{self, Waiting};
use crate::cluster::{
    ApplyOptions, Cluster, Detail, Error, FieldManager, Goal, HealthRules, Object, ObjectId,
    Progress, Resource,
};
use crate::manager::refuse_rivals;
use crate::runtime::Key;

/// As `config/` has them.
const NAMESPACE: &str = "flux-system";
const IMAGE: &str = "localhost/pawl:dev";

const FILES: [(&str, &str); 3] = [
    ("kustomization.yaml", include_str!("../../config/kustomization.yaml")),
    ("admission/hold-pods.yaml", include_str!("../../config/admission/hold-pods.yaml")),
    ("manager/manager.yaml", include_str!("../../config/manager/manager.yaml")),
];

#[derive(clap::Args)]
pub(super) struct Args {
    /// The image to run; `make image` builds one
    #[arg(long, default_value = IMAGE)]
    image: String,
    /// Print the manifests instead of applying them
    #[arg(long)]
    export: bool,
    /// More than one gives a quicker failover; only the leader works [default: 1]
    #[arg(long, value_name = "N")]
    replicas: Option<u16>,
    /// How long to wait for the controller to be ready
    #[arg(long, value_name = "DURATION", default_value = "5m")]
    timeout: pawl_api::Duration,
    /// More flags for `pawl controller`
    #[arg(last = true, value_name = "FLAG")]
    flags: Vec<String>,
}

pub(super) async fn install(args: Args, connection: &Connection) -> Result<()> {
    let namespace = namespace(connection)?;
    let (settings, named) = super::controller_settings(&args.flags)?;
    let mut built = manifests(namespace)?;
    for deployment in
        built.iter_mut().map(|it| &mut it.value).filter(|it| it["kind"] == "Deployment")
    {
        args.replicas.inspect(|replicas| deployment["spec"]["replicas"] = json!(replicas));
        let container = &mut deployment["spec"]["template"]["spec"]["containers"][0];
        container["image"] = json!(args.image);
        container["args"]
            .as_array_mut()
            .into_iter()
            .for_each(|all| all.extend(args.flags.iter().map(|it| json!(it))));
    }
    if args.export {
        return Ok(output::data(&pawl_kustomize::print(&built))?);
    }
    let client = connection.client().await?;
    let (scope, controllers) = settings.scope(named.as_deref().unwrap_or(namespace));
    refuse_rivals(&client, scope, controllers).await?;
    let (cluster, mut applied) = (Cluster::new(client).as_manager(FieldManager::Pawl), Vec::new());
    for object in built.into_iter().map(|it| Object::new(it.value)) {
        let object = object?;
        match cluster.apply(&object, ApplyOptions::default()).await {
            Ok(done) => applied.push((object.id, done.live)),
            Err(Error::UnknownKind { .. }) if is_shared(&object.id) => output::step(format_args!(
                "left out the {}: draining a Deployment takes Kubernetes 1.30",
                object.id.kind
            )),
            Err(error) => return Err(error).context(format!("cannot apply {}", object.id)),
        }
    }
    output::step(format_args!("applied {} objects in the namespace {namespace}", applied.len()));
    wait(&cluster, Goal::Healthy(&HealthRules::default()), applied, args.timeout).await?;
    output::success("pawl is running");
    Ok(())
}

/// The CRDs, their objects and the namespace stay: deleting them would lose what is in them.
pub(super) async fn uninstall(connection: &Connection) -> Result<()> {
    let (namespace, client) = (namespace(connection)?, connection.client().await?);
    let cluster = Cluster::new(client.clone());
    let mut objects = manifests(namespace)?
        .into_iter()
        .map(|it| Object::new(it.value))
        .collect::<Result<Vec<_>, _>>()?;
    objects.retain(|it| !it.id.is_crd() && it.id.kind != "Namespace");
    let (shared, mut own): (Vec<_>, Vec<_>) =
        objects.into_iter().map(|it| it.id).partition(is_shared);
    // The controller goes first, and keeps its rights until it has stopped.
    own.sort_by_key(|id| id.kind != "Deployment");
    let mut has_found = false;
    for id in own {
        let Some(live) = remove(&cluster, &id).await? else { continue };
        has_found = true;
        if id.kind == "Deployment" {
            let scope = installations::scope(&serde_json::from_value(live.clone())?);
            let scope = scope.unwrap_or_default();
            wait(&cluster, Goal::Gone, vec![(id, live)], pawl_api::Duration::from_secs(120))
                .await?;
            crate::rollout::lift_all_holds(&cluster, &scope)
                .await
                .context("cannot hand the rollouts back")?;
            drop_finalizers(&cluster, &client, &scope).await?;
        }
    }
    if !has_found {
        bail!("pawl is not installed in the namespace {namespace}");
    }
    let deployments = &Resource::DEPLOYMENTS;
    if cluster
        .list::<Value>(deployments, "", installations::LABEL, Detail::Metadata)
        .await?
        .is_empty()
    {
        for id in shared {
            // kustomize does not know that these kinds have no namespace.
            remove(&cluster, &ObjectId { namespace: String::new(), ..id }).await?;
        }
    }
    output::success(
        "pawl is uninstalled; releases keep running, and the CRDs and their objects stay",
    );
    Ok(())
}

/// One admission policy serves all installations in a cluster.
fn is_shared(id: &ObjectId) -> bool {
    id.kind.starts_with("ValidatingAdmissionPolicy")
}

/// Returns the object, if there was one.
async fn remove(cluster: &Cluster, id: &ObjectId) -> Result<Option<Value>> {
    let Some(live) = cluster.find(id).await? else { return Ok(None) };
    // Only the Deployment has dependents to wait for.
    let propagation =
        if id.kind == "Deployment" { Propagation::Foreground } else { Propagation::Background };
    cluster.delete(id, None, propagation).await.with_context(|| format!("cannot delete {id}"))?;
    output::step(format_args!("deleted {id}"));
    Ok(Some(live))
}

fn namespace(connection: &Connection) -> Result<&str> {
    let name = connection.namespace.as_deref().unwrap_or(NAMESPACE);
    kinds::check_name(name).map(|()| name)
}

fn manifests(namespace: &str) -> Result<Vec<pawl_kustomize::Object>> {
    let moved = |text: &str| {
        text.replace(&format!("namespace: {NAMESPACE}"), &format!("namespace: {namespace:?}"))
            .replace(&format!("pawl-{NAMESPACE}"), &format!("pawl-{namespace}"))
    };
    let mut files = BTreeMap::from(FILES.map(|(name, text)| (name.to_owned(), moved(text))));
    for crd in pawl_api::crds() {
        let name = crd["metadata"]["name"].as_str().unwrap_or_default();
        files.insert(format!("crd/{name}.yaml"), pawl_yaml::to_string(&crd));
    }
    Ok(pawl_kustomize::build(&files, ".")?)
}

async fn wait(
    cluster: &Cluster,
    goal: Goal<'_>,
    objects: Vec<(ObjectId, Value)>,
    timeout: pawl_api::Duration,
) -> Result<()> {
    let sender = Progress::default();
    let mut news = sender.subscribe();
    let show = async {
        let waiting = Waiting::default();
        while news.changed().await.is_ok() {
            waiting.show(&news.borrow_and_update());
        }
    };
    tokio::select! {
        result = cluster.wait_for(goal, objects, timeout, &sender) => Ok(result?),
        () = show => Ok(()),
    }
}

/// With no controller to answer them, they would keep objects and namespaces from ever being deleted.
async fn drop_finalizers(cluster: &Cluster, client: &kube::Client, namespace: &str) -> Result<()> {
    for resource in Kind::value_variants().iter().map(|kind| kind.resource()) {
        let Ok(served) = cluster.resource(&resource.api_version, &resource.kind).await else {
            continue;
        };
        for object in cluster.list::<Value>(&served, namespace, "", Detail::Metadata).await? {
            let metadata: kube::core::ObjectMeta =
                serde_json::from_value(object["metadata"].clone())?;
            let mut finalizers = metadata.finalizers.unwrap_or_default();
            if finalizers.extract_if(.., |name| name == FINALIZER).count() > 0 {
                let key = Key::new(
                    metadata.namespace.unwrap_or_default(),
                    metadata.name.unwrap_or_default(),
                );
                let handle = Handle { client: client.clone(), resource: resource.clone(), key };
                handle.patch(json!({ "metadata": { "finalizers": finalizers } })).await?;
            }
        }
    }
    Ok(())
}
