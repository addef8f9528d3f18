//! Recognises the objects that pawl cannot run without.

use pawl_api::Key;
use pawl_cluster::{Cluster, Detail, Error, ObjectId, items, text};
use serde_json::Value;
use tokio::sync::OnceCell;

/// What `pawl install` puts on each object.
const LABEL: (&str, &str) = ("app.kubernetes.io/component", "pawl");
const RBAC: &str = "rbac.authorization.k8s.io";

#[derive(Default)]
pub(crate) struct OwnInstallation {
    crds: std::sync::OnceLock<Vec<String>>,
    /// The controller's ServiceAccount. `None` outside a pod, or if the pod uses `default`.
    account: OnceCell<Option<Key>>,
}

impl OwnInstallation {
    /// `home` is given for an object in the controller's own cluster.
    pub(crate) async fn includes(
        &self,
        id: &ObjectId,
        live: &Value,
        home: Option<&Cluster>,
    ) -> Result<bool, Error> {
        if live["metadata"]["labels"][LABEL.0] == LABEL.1 {
            return Ok(true);
        }
        if id.is_crd() {
            let name = |crd: &Value| text(&crd["metadata"]["name"]).to_owned();
            let served = self.crds.get_or_init(|| pawl_api::crds().iter().map(name).collect());
            return Ok(served.contains(&id.name));
        }
        // Custom manifests for pawl may lack the label, so also recognise objects by pawl's ServiceAccount.
        let Some(home) = home else { return Ok(false) };
        let Some(account) = self.account.get_or_try_init(|| own_account(home)).await? else {
            return Ok(false);
        };
        Ok(match id.group_kind() {
            ("", "Namespace") => id.name == account.namespace,
            ("", "ServiceAccount") => id.key() == *account,
            ("apps", "Deployment" | "StatefulSet") => {
                let name = text(&live["spec"]["template"]["spec"]["serviceAccountName"]);
                Key::new(&id.namespace, name) == *account
            }
            (RBAC, "RoleBinding" | "ClusterRoleBinding") => binds(live, account),
            (RBAC, "Role" | "ClusterRole") => is_bound(home, id, account).await?,
            _ => false,
        })
    }
}

async fn own_account(home: &Cluster) -> Result<Option<Key>, Error> {
    let account = |pod: Value| {
        Key::new(text(&pod["metadata"]["namespace"]), text(&pod["spec"]["serviceAccountName"]))
    };
    // Ignore the `default` ServiceAccount, which other workloads share.
    Ok(home.own_pod().await?.map(account).filter(|account| account.name != "default"))
}

fn binds(binding: &Value, account: &Key) -> bool {
    let own = Key::new(text(&binding["metadata"]["namespace"]), "");
    items(&binding["subjects"]).iter().any(|subject| {
        subject["kind"] == "ServiceAccount"
            && own.refer(subject["namespace"].as_str(), text(&subject["name"])) == *account
    })
}

async fn is_bound(home: &Cluster, role: &ObjectId, account: &Key) -> Result<bool, Error> {
    let resource = home.resource(&format!("{RBAC}/v1"), &format!("{}Binding", role.kind)).await?;
    let bindings: Vec<Value> = home.list(&resource, &role.namespace, "", Detail::Whole).await?;
    let is_of_role =
        |it: &Value| it["roleRef"]["kind"] == *role.kind && it["roleRef"]["name"] == *role.name;
    Ok(bindings.iter().any(|it| is_of_role(it) && binds(it, account)))
}
