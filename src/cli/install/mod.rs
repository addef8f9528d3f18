//! `pawl install`.

mod manifests;

use anyhow::{Context, Result};
use pawl_api::Key;
use pawl_cluster::{
    ApplyOptions, Cluster, Error, FieldManager, Goal, HealthRules, Object, ObjectId, Progress,
    items, text,
};
use serde_json::{Value, json};

use super::connect::Connection;
use super::handle;
use super::output::{self, Waiting};
use crate::manager::refuse_rivals;
use manifests::{Choices, HOOK, HOOK_KEY, HOOK_PORT, NAMESPACE};

pub(super) use manifests::manifests;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Print the manifests instead of applying them
    #[arg(long)]
    export: bool,
    /// How long to wait for the controller to be ready
    #[arg(long, value_name = "DURATION", default_value = "5m")]
    timeout: pawl_api::Duration,
    #[command(flatten)]
    choices: Choices,
}

pub(super) async fn install(args: Args, connection: &Connection) -> Result<()> {
    let namespace = namespace(connection)?;
    // config/manager has this flag, on which the user's may rely.
    let flags =
        [vec![format!("--receiver-addr=:{HOOK_PORT}")], args.choices.flags.clone()].concat();
    let (settings, named) = super::controller_settings(&flags)?;
    let built = args.choices.manifests(namespace, settings.hook_port(), settings.push_hook())?;
    if args.export {
        if settings.push_hook().is_some() {
            output::progress(format_args!(
                "The push hook needs the Secret {namespace}/{HOOK}, with the key {HOOK_KEY}"
            ));
        }
        return Ok(output::data(
            &Vec::from_iter(built.iter().map(pawl_yaml::to_string)).join("---\n"),
        )?);
    }
    let client = connection.client().await?;
    refuse_rivals(&client, &settings, named.as_deref().unwrap_or(namespace)).await?;
    let (cluster, mut applied) = (Cluster::new(client).as_manager(FieldManager::Pawl), Vec::new());
    for object in built.into_iter().map(Object::new) {
        let object = object?;
        if object.id.kind == "Deployment" {
            warn_of_dropped_flags(
                &cluster.find(&object.id).await?.unwrap_or_default(),
                object.body(),
            );
            if settings.push_hook().is_some() {
                ensure_hook_token(&cluster, namespace).await?;
            }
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

/// Makes up a token for the push hook, unless there is one that a Git host may already use.
async fn ensure_hook_token(cluster: &Cluster, namespace: &str) -> Result<()> {
    let key = Key::new(namespace, HOOK);
    if let Some(data) = cluster.secret(&key).await? {
        return data
            .get(HOOK_KEY)
            .map(drop)
            .with_context(|| format!("the Secret {key} has no key {HOOK_KEY}"));
    }
    let mut token = [0; 32];
    aws_lc_rs::rand::fill(&mut token)?;
    let metadata = json!({ "name": HOOK, "namespace": namespace });
    let secret = json!({ "apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": { HOOK_KEY: hex::encode(token) } });
    cluster.apply(&Object::new(secret)?, ApplyOptions::default()).await?;
    output::step(format_args!(
        "made the push hook's token; it is the key {HOOK_KEY} of the Secret {key}"
    ));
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
