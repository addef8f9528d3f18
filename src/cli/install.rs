//! `pawl install`.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use pawl_cluster::{
    ApplyOptions, Cluster, Error, FieldManager, Goal, HealthRules, Object, ObjectId, Progress,
    items, text,
};
use serde_json::{Value, json};

use super::connect::Connection;
use super::handle;
use super::output::{self, Waiting};
use crate::manager::refuse_rivals;

/// The namespace and the image as they appear in `config/`.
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
    refuse_rivals(&client, &settings, named.as_deref().unwrap_or(namespace)).await?;
    let (cluster, mut applied) = (Cluster::new(client).as_manager(FieldManager::Pawl), Vec::new());
    for object in built.into_iter().map(|it| Object::new(it.value)) {
        let object = object?;
        if object.id.kind == "Deployment" {
            warn_of_dropped_flags(
                &cluster.find(&object.id).await?.unwrap_or_default(),
                object.body(),
            );
        }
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

/// Warns of flags that an upgrade would drop. Some flags are all that keeps a tenant from being cluster-admin.
fn warn_of_dropped_flags(live: &Value, wanted: &Value) {
    let names = |deployment: &Value| {
        let words = items(&deployment["spec"]["template"]["spec"]["containers"][0]["args"]).iter();
        let names =
            words.filter_map(|word| text(word).split('=').next().filter(|it| it.starts_with('-')));
        names.map(str::to_owned).collect::<Vec<_>>()
    };
    for name in names(live).into_iter().filter(|name| !names(wanted).contains(name)) {
        output::progress(format_args!(
            "Warning: the controller loses {}; give it after `--` to keep it",
            output::one_line(&name)
        ));
    }
}

/// One admission policy serves all installations in a cluster.
pub(super) fn is_shared(id: &ObjectId) -> bool {
    id.kind.starts_with("ValidatingAdmissionPolicy")
}

pub(super) fn namespace(connection: &Connection) -> Result<&str> {
    let name = connection.namespace.as_deref().unwrap_or(NAMESPACE);
    handle::check_name(name).map(|()| name)
}

pub(super) fn manifests(namespace: &str) -> Result<Vec<pawl_kustomize::Object>> {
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
