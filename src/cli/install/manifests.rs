//! The objects of an installation. No I/O.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::{Value, json};

/// The namespace and the image as they appear in `config/`.
pub(super) const NAMESPACE: &str = "flux-system";
const IMAGE: &str = "localhost/pawl:dev";
/// The Secret that holds the push hook's token.
pub(super) const HOOK: &str = "pawl-webhook";
pub(super) const HOOK_KEY: &str = "token";

pub(super) const HOOK_PORT: u16 = 9292;

const FILES: [(&str, &str); 3] = [
    ("kustomization.yaml", include_str!("../../../config/kustomization.yaml")),
    ("admission/hold-pods.yaml", include_str!("../../../config/admission/hold-pods.yaml")),
    ("manager/manager.yaml", include_str!("../../../config/manager/manager.yaml")),
];

/// What the user chooses about the controller's pod.
#[derive(clap::Args)]
pub(super) struct Choices {
    /// The image to run; `make image` builds one
    #[arg(long, default_value = IMAGE)]
    image: String,
    /// The Secret, in the installation's namespace, with which nodes pull the image
    #[arg(long, value_name = "NAME")]
    image_pull_secret: Option<String>,
    /// Create that Secret, with this login for the image's registry
    #[arg(long, value_name = "USER:PASSWORD", requires = "image_pull_secret")]
    registry_creds: Option<String>,
    /// The keys of the taints that the controller's pod tolerates
    #[arg(long, value_name = "KEY,...", value_delimiter = ',')]
    toleration_keys: Vec<String>,
    /// More than one gives a quicker failover; only the leader works [default: 1]
    #[arg(long, value_name = "N")]
    replicas: Option<u16>,
    /// More flags for `pawl controller`
    #[arg(last = true, value_name = "FLAG")]
    pub(super) flags: Vec<String>,
}

/// The objects in `config/`, moved to a namespace.
pub(in crate::cli) fn manifests(namespace: &str) -> Result<Vec<Value>> {
    let moved = |text: &str| {
        text.replace(&format!("namespace: {NAMESPACE}"), &format!("namespace: {namespace:?}"))
            .replace(&format!("pawl-{NAMESPACE}"), &format!("pawl-{namespace}"))
    };
    let mut files = BTreeMap::from(FILES.map(|(name, text)| (name.to_owned(), moved(text))));
    for crd in pawl_api::crds() {
        let name = crd["metadata"]["name"].as_str().unwrap_or_default();
        files.insert(format!("crd/{name}.yaml"), pawl_yaml::to_string(&crd));
    }
    Ok(pawl_kustomize::build(&files, ".")?.into_iter().map(|it| it.value).collect())
}

impl Choices {
    /// `port` is the one that the flags give the hooks' server, and `hook_file` the push hook's secret.
    pub(super) fn manifests(
        &self,
        namespace: &str,
        port: Option<u16>,
        hook_file: Option<&Path>,
    ) -> Result<Vec<Value>> {
        let mut objects = manifests(namespace)?;
        let position = objects
            .iter()
            .position(|it| it["kind"] == "Deployment")
            .context("config/ has no Deployment")?;
        let mut deployment = objects.remove(position);
        let beside = |kind: &str, name: &str| {
            let labels = &deployment["metadata"]["labels"];
            json!({ "apiVersion": "v1", "kind": kind, "metadata": { "name": name, "namespace": namespace, "labels": labels } })
        };
        let mut added = Vec::new();
        if let Some((name, login)) =
            self.image_pull_secret.as_ref().zip(self.registry_creds.as_ref())
        {
            anyhow::ensure!(login.contains(':'), "--registry-creds must be USER:PASSWORD");
            let config =
                json!({ "auths": { registry(&self.image): { "auth": BASE64.encode(login) } } });
            let secret = added.push_mut(beside("Secret", name));
            secret["type"] = json!("kubernetes.io/dockerconfigjson");
            secret["data"][".dockerconfigjson"] = json!(BASE64.encode(config.to_string()));
        }
        if let Some(port) = port.filter(|it| *it != HOOK_PORT) {
            for service in objects.iter_mut().filter(|it| it["kind"] == "Service") {
                service["spec"]["ports"][0]["targetPort"] = json!(port);
            }
            for policy in objects.iter_mut().filter(|it| it["kind"] == "NetworkPolicy") {
                extend(&mut policy["spec"]["ingress"], [json!({ "ports": [{ "port": port }] })]);
            }
        }
        self.fit(&mut deployment, hook_file);
        objects.splice(position..position, added.into_iter().chain([deployment]));
        Ok(objects)
    }

    fn fit(&self, deployment: &mut Value, hook_file: Option<&Path>) {
        self.replicas.inspect(|replicas| deployment["spec"]["replicas"] = json!(replicas));
        let pod = &mut deployment["spec"]["template"]["spec"];
        if let Some(name) = &self.image_pull_secret {
            pod["imagePullSecrets"] = json!([{ "name": name }]);
        }
        if !self.toleration_keys.is_empty() {
            pod["tolerations"] = self
                .toleration_keys
                .iter()
                .map(|key| json!({ "key": key, "operator": "Exists" }))
                .collect();
        }
        extend(
            &mut pod["volumes"],
            hook_file.map(|_| json!({ "name": HOOK, "secret": { "secretName": HOOK } })),
        );
        let container = &mut pod["containers"][0];
        container["image"] = json!(self.image);
        extend(&mut container["args"], self.flags.iter().map(|it| json!(it)));
        // Mounted alone, the file hides nothing else in its folder. The pod works in `/`.
        let mount = |file| json!({ "name": HOOK, "mountPath": Path::new("/").join(file), "subPath": HOOK_KEY, "readOnly": true });
        extend(&mut container["volumeMounts"], hook_file.map(mount));
    }
}

fn extend(list: &mut Value, items: impl IntoIterator<Item = Value>) {
    if let Value::Array(list) = list {
        list.extend(items);
    }
}

/// The first part of an image's name is its registry only if it looks like a host.
fn registry(image: &str) -> &str {
    let host = image.split_once('/').map(|(host, _)| host);
    host.filter(|it| it.contains(['.', ':']) || *it == "localhost").unwrap_or("docker.io")
}
