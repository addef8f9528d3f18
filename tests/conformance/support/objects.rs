//! Reading and writing objects in the test's namespace, by kind and name.

use kube::api::{
    Api, ApiResource, DeleteParams, DynamicObject, ListParams, Patch, PatchParams, PostParams,
};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::core::GroupVersionKind;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use super::{eventually, tools, yaml};

pub(crate) struct Objects {
    client: kube::Client,
    namespace: String,
    runtime: Runtime,
}

impl Objects {
    pub(crate) fn connect(namespace: &str) -> Self {
        _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let client = runtime.block_on(async {
            let (file, options) =
                (Kubeconfig::read_from(tools::kubeconfig()).unwrap(), KubeConfigOptions::default());
            kube::Client::try_from(
                kube::Config::from_custom_kubeconfig(file, &options).await.unwrap(),
            )
            .unwrap()
        });
        Self { client, namespace: namespace.to_owned(), runtime }
    }

    fn api(&self, kind: &str) -> Api<DynamicObject> {
        let (group, version) = match kind {
            "HelmRelease" => ("helm.toolkit.fluxcd.io", "v2"),
            "HelmChart" | "HelmRepository" | "GitRepository" | "Bucket" | "OCIRepository"
            | "ExternalArtifact" => ("source.toolkit.fluxcd.io", "v1"),
            "Kustomization" => ("kustomize.toolkit.fluxcd.io", "v1"),
            "ArtifactGenerator" => ("source.extensions.fluxcd.io", "v1beta1"),
            "Alert" | "Provider" => ("notification.toolkit.fluxcd.io", "v1beta3"),
            "Receiver" => ("notification.toolkit.fluxcd.io", "v1"),
            "ImageRepository" | "ImagePolicy" | "ImageUpdateAutomation" => {
                ("image.toolkit.fluxcd.io", "v1")
            }
            "Deployment" | "StatefulSet" => ("apps", "v1"),
            "Lease" => ("coordination.k8s.io", "v1"),
            "EndpointSlice" => ("discovery.k8s.io", "v1"),
            "RolloutPolicy" | "EtcdCluster" => ("pawl.dev", "v1alpha1"),
            "Role" | "RoleBinding" => ("rbac.authorization.k8s.io", "v1"),
            "Job" => ("batch", "v1"),
            "Gate" => ("pawl.test", "v1"),
            "NetworkPolicy" | "Ingress" => ("networking.k8s.io", "v1"),
            "ValidatingAdmissionPolicy"
            | "ValidatingAdmissionPolicyBinding"
            | "ValidatingWebhookConfiguration" => ("admissionregistration.k8s.io", "v1"),
            "CustomResourceDefinition" => ("apiextensions.k8s.io", "v1"),
            _ => ("", "v1"),
        };
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
        match kind {
            "Namespace"
            | "CustomResourceDefinition"
            | "ValidatingWebhookConfiguration"
            | "ValidatingAdmissionPolicy"
            | "ValidatingAdmissionPolicyBinding" => Api::all_with(self.client.clone(), &resource),
            _ => Api::namespaced_with(self.client.clone(), &self.namespace, &resource),
        }
    }

    #[track_caller]
    pub(crate) fn apply(&self, documents: &str) {
        for object in
            pawl_yaml::documents(documents.as_bytes()).map(Result::unwrap).filter(Value::is_object)
        {
            self.try_apply(&object).unwrap();
        }
    }

    pub(crate) fn try_apply(&self, object: &Value) -> Result<Value, String> {
        let (api, name) = (
            self.api(object["kind"].as_str().unwrap()),
            object["metadata"]["name"].as_str().unwrap(),
        );
        let applied = self.runtime.block_on(api.patch(
            name,
            &PatchParams::apply("test").force(),
            &Patch::Apply(object),
        ));
        applied.map(|object| json!(object)).map_err(|error| error.to_string())
    }

    /// A JSON merge patch, written as YAML.
    #[track_caller]
    pub(crate) fn patch(&self, kind: &str, name: &str, patch: &str) {
        let (params, patch) = (
            PatchParams { field_manager: Some("editor".into()), ..Default::default() },
            Patch::Merge(yaml(patch)),
        );
        self.runtime.block_on(self.api(kind).patch(name, &params, &patch)).unwrap();
    }

    #[track_caller]
    pub(crate) fn patch_status(&self, kind: &str, name: &str, status: &str) {
        let patch = Patch::Merge(json!({ "status": yaml(status) }));
        self.runtime
            .block_on(self.api(kind).patch_status(name, &PatchParams::default(), &patch))
            .unwrap();
    }

    pub(crate) fn find(&self, kind: &str, name: &str) -> Option<Value> {
        self.runtime.block_on(self.api(kind).get_opt(name)).unwrap().map(|object| json!(object))
    }

    pub(crate) fn exists(&self, kind: &str, name: &str) -> bool {
        self.find(kind, name).is_some()
    }

    #[track_caller]
    pub(crate) fn get(&self, kind: &str, name: &str) -> Value {
        let found = self.find(kind, name);
        assert!(found.is_some(), "there is no {kind} {name}");
        found.unwrap()
    }

    #[track_caller]
    pub(crate) fn uid(&self, kind: &str, name: &str) -> String {
        self.get(kind, name)["metadata"]["uid"].as_str().unwrap().to_owned()
    }

    /// Orders the last writes of objects: the test cluster has one etcd.
    #[track_caller]
    pub(crate) fn written(&self, kind: &str, name: &str) -> u64 {
        self.get(kind, name)["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap()
    }

    pub(crate) fn list(&self, kind: &str) -> Vec<Value> {
        self.runtime
            .block_on(self.api(kind).list(&ListParams::default()))
            .unwrap()
            .iter()
            .map(|object| json!(object))
            .collect()
    }

    #[track_caller]
    pub(crate) fn delete(&self, kind: &str, name: &str) {
        self.runtime.block_on(self.api(kind).delete(name, &DeleteParams::background())).unwrap();
    }

    #[track_caller]
    pub(crate) fn await_gone(&self, kind: &str, name: &str) {
        eventually(&format!("{kind} {name} to be gone"), || {
            (!self.exists(kind, name)).then_some(())
        });
    }

    pub(super) fn text_at(&self, path: &str) -> String {
        let request = http::Request::get(path).body(Vec::new()).unwrap();
        self.runtime.block_on(self.client.request_text(request)).unwrap()
    }

    pub(crate) fn is_served(&self, kind: &str) -> bool {
        let groups = self.runtime.block_on(self.client.list_api_groups_aggregated()).unwrap();
        json!(groups).to_string().contains(&format!(r#""kind":"{kind}""#))
    }

    pub(super) fn is_over_quota(&self, resource: &str) -> bool {
        let (kind, rest) = match resource {
            "services" => ("Service", json!({ "spec": { "clusterIP": "None" } })),
            "configmaps" => ("ConfigMap", json!({})),
            other => panic!("no probe for {other}"),
        };
        let mut probe =
            json!({ "apiVersion": "v1", "kind": kind, "metadata": { "name": "probe" } });
        json_patch::merge(&mut probe, &rest);
        let (params, probe) = (
            PostParams { dry_run: true, field_manager: None },
            serde_json::from_value(probe).unwrap(),
        );
        self.runtime
            .block_on(self.api(kind).create(&params, &probe))
            .is_err_and(|error| error.to_string().contains("exceeded quota"))
    }
}
