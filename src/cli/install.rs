//! `pawl install` and `pawl uninstall`.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use clap::ValueEnum;
use pawl_api::helm::Propagation;
use pawl_api::meta::FINALIZER;
use serde_json::{Value, json};

use super::connect::Connection;
use super::kinds::{self, Handle, Kind};
use super::output::{self, one_line, progress};
use crate::cluster::{
    ApplyOptions, Cluster, Detail, FieldManager, Goal, HealthRules, Object, ObjectId, Progress,
};
use crate::manager::{Controller, refuse_rivals};
use crate::runtime::Key;

/// As `config/` has them.
const NAMESPACE: &str = "flux-system";
const IMAGE: &str = "localhost/pawl:dev";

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
    let (namespace, settings) = (namespace(connection)?, super::controller_settings(&args.flags)?);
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
    let (scope, controllers): (_, &[Controller]) = settings.scope(namespace);
    refuse_rivals(&client, scope, controllers).await?;
    let (cluster, mut applied) = (Cluster::new(client).as_manager(FieldManager::Pawl), Vec::new());
    for object in built.into_iter().map(|it| Object::new(it.value)) {
        let object = object?;
        let result = cluster.apply(&object, ApplyOptions::default()).await;
        applied.push((
            object.id.clone(),
            result.with_context(|| format!("cannot apply {}", object.id))?.live,
        ));
    }
    progress(format_args!("► applied {} objects in the namespace {namespace}", applied.len()));
    wait(&cluster, Goal::Healthy(&HealthRules::default()), applied, args.timeout).await?;
    progress("✔ pawl is running");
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
    // The controller goes first, and keeps its rights until it has stopped.
    objects.sort_by_key(|it| it.id.kind != "Deployment");
    let mut has_found = false;
    for Object { id, .. } in objects {
        let Some(live) = cluster.find(&id).await? else { continue };
        if id.kind == "ClusterRoleBinding" && live["subjects"][0]["namespace"] != namespace {
            continue;
        }
        has_found = true;
        cluster
            .delete(&id, None, Propagation::Foreground)
            .await
            .with_context(|| format!("cannot delete {id}"))?;
        progress(format_args!("► deleted {id}"));
        let is_controller = id.kind == "Deployment";
        let watched = live["spec"]["template"]["spec"]["containers"][0]["args"].clone();
        wait(&cluster, Goal::Gone, vec![(id, live)], pawl_api::Duration::from_secs(120)).await?;
        if is_controller {
            let flags: Vec<String> = serde_json::from_value(watched).unwrap_or_default();
            let settings = super::controller_settings(flags.get(1..).unwrap_or_default());
            let scope = settings.as_ref().ok().and_then(|it| it.scope(namespace).0);
            crate::rollout::lift_all_holds(&cluster, scope.unwrap_or_default())
                .await
                .context("cannot hand the rollouts back")?;
            drop_finalizers(&cluster, &client, scope.unwrap_or_default()).await?;
        }
    }
    if !has_found {
        bail!("pawl is not installed in the namespace {namespace}");
    }
    progress("✔ pawl is uninstalled; releases keep running, and the CRDs and their objects stay");
    Ok(())
}

fn namespace(connection: &Connection) -> Result<&str> {
    let name = connection.namespace.as_deref().unwrap_or(NAMESPACE);
    kinds::check_name(name).map(|()| name)
}

fn manifests(namespace: &str) -> Result<Vec<pawl_kustomize::Object>> {
    let kustomization = include_str!("../../config/kustomization.yaml");
    let kustomization = kustomization
        .replace(&format!("namespace: {NAMESPACE}"), &format!("namespace: {namespace:?}"));
    let mut files = BTreeMap::from([
        ("kustomization.yaml".to_owned(), kustomization),
        (
            "manager/manager.yaml".to_owned(),
            include_str!("../../config/manager/manager.yaml").to_owned(),
        ),
    ]);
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
        while news.changed().await.is_ok() {
            progress(format_args!("◎ {}", one_line(&news.borrow_and_update())));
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
