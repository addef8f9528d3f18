//! Namespaces, names, labels, images and replicas, on every kind that kustomize knows.

use crate::alone::OBJECTS;
use crate::tree::same_for_each;

const POD: &str = "{
  serviceAccountName: x, priorityClassName: x, imagePullSecrets: [{name: x}], nodeName: $(V),
  containers: &all [{
    name: a, image: 'app:1', args: [$(V), $$(V), $(W), a$(N)], command: [$(N)], volumeMounts: [{mountPath: /$(V)}],
    env: [{value: $(V)}, {valueFrom: {configMapKeyRef: {name: x}}}, {valueFrom: {secretKeyRef: {name: x}}}],
    envFrom: [{configMapRef: {name: x}}, {secretRef: {name: x}}]}],
  initContainers: *all, ephemeralContainers: *all,
  volumes: [{configMap: {name: x}}, {secret: {secretName: x}}, {persistentVolumeClaim: {claimName: x}},
    {projected: {sources: [{configMap: {name: x}}, {secret: {name: x}}]}}, {nfs: {server: $(V)}},
    {image: {reference: 'app:1'}}],
  topologySpreadConstraints: [&term {labelSelector: {matchLabels: {a: b}}}],
  affinity: {podAffinity: &terms {requiredDuringSchedulingIgnoredDuringExecution: [*term],
    preferredDuringSchedulingIgnoredDuringExecution: [{podAffinityTerm: *term}]}, podAntiAffinity: *terms}}";

/// All are named `x`, and refer to `x` wherever they can.
const OTHERS: &str = "\
v1 ConfigMap data: {a: b}
v1 Secret type: Opaque
v1 Namespace spec: {}
v1 Node spec: {configSource: {configMap: {name: x, namespace: default}}}
v1 ServiceAccount imagePullSecrets: [{name: x}], secrets: [{name: x}]
v1 Service spec: {ports: [{port: 80, targetPort: $(N)}]}
v1 PersistentVolume spec: {storageClassName: x, azureFile: {secretName: x}, nfs: {server: $(V)}}
v1 PersistentVolumeClaim spec: {storageClassName: x, volumeName: x}
storage.k8s.io/v1 StorageClass parameters: {secretName: x, adminSecretName: x, userSecretName: x, secretRef: x}
scheduling.k8s.io/v1 PriorityClass value: 1
policy/v1 PodDisruptionBudget spec: {selector: {matchLabels: {a: b}}}
autoscaling/v2 HorizontalPodAutoscaler spec: {scaleTargetRef: {name: x}}
networking.k8s.io/v1 IngressClass spec: {}
networking.k8s.io/v1 Ingress spec: {ingressClassName: x, tls: [{secretName: x, hosts: [$(V)]}], defaultBackend: {service: {name: x}}, rules: [{host: $(V), http: {paths: [{backend: {serviceName: x, service: {name: x}}}]}}]}
networking.k8s.io/v1 NetworkPolicy spec: {podSelector: {}, ingress: [{from: [{podSelector: {matchLabels: {}}}]}], egress: [{to: [{podSelector: {matchLabels: {a: b}}}]}]}
rbac.authorization.k8s.io/v1 Role rules: [{resourceNames: [x, other]}]
rbac.authorization.k8s.io/v1 ClusterRole rules: [{resourceNames: [x]}]
rbac.authorization.k8s.io/v1 RoleBinding roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: x}, subjects: [{kind: ServiceAccount, name: x}, {kind: ServiceAccount, name: default}, {kind: ServiceAccount, name: x, namespace: far}]
rbac.authorization.k8s.io/v1 ClusterRoleBinding roleRef: {kind: ClusterRole, name: x}, subjects: [{kind: ServiceAccount, name: x, namespace: default}]
apiregistration.k8s.io/v1 APIService spec: {service: {name: x}}
apiextensions.k8s.io/v1 CustomResourceDefinition spec: {containers: [{image: app}], conversion: {webhook: {clientConfig: {service: {name: x, namespace: a}}}}}
admissionregistration.k8s.io/v1 MutatingWebhookConfiguration webhooks: [{clientConfig: {service: {name: x, namespace: default}}}]
admissionregistration.k8s.io/v1 ValidatingWebhookConfiguration webhooks: [{clientConfig: {service: {name: x}}}]
admissionregistration.k8s.io/v1 ValidatingAdmissionPolicy spec: {}
admissionregistration.k8s.io/v1 ValidatingAdmissionPolicyBinding spec: {policyName: x}
a.test/v1 ClusterThing spec: {template: {spec: {volumes: null}}}";

fn every_kind() -> String {
    let template = format!("template: {{spec: {POD}}}");
    let mut rows: Vec<_> = OTHERS.lines().map(str::to_owned).collect();
    rows.push(format!("v1 Pod spec: {POD}"));
    rows.push(format!("v1 PodTemplate {template}"));
    rows.push(format!("batch/v1 CronJob spec: {{jobTemplate: {{spec: {{{template}}}}}}}"));
    rows.push(format!("apps/v1 StatefulSet spec: {{{template}, serviceName: x, volumeClaimTemplates: [{{spec: {{storageClassName: x}}}}]}}"));
    let kinds = [
        "apps/v1 Deployment",
        "apps/v1 DaemonSet",
        "apps/v1 ReplicaSet",
        "batch/v1 Job",
        "v1 ReplicationController",
    ];
    rows.extend(kinds.map(|kind| format!("{kind} spec: {{{template}}}")));
    let object = |row: &String| {
        let (api_version, rest) = row.split_once(' ').unwrap();
        let (kind, body) = rest.split_once(' ').unwrap();
        let annotations = "{nginx.ingress.kubernetes.io/auth-secret: x, note: $(V)}";
        format!(
            "{{apiVersion: {api_version}, kind: {kind}, metadata: {{name: x, annotations: {annotations}}}, {body}}}\n"
        )
    };
    rows.iter().map(object).collect::<Vec<_>>().join("---\n")
}

#[test]
fn fields_of_a_kustomization() {
    same_for_each(
        &every_kind(),
        &[
            "namespace: moved",
            "namePrefix: p-\nnameSuffix: -s\nnamespace: moved",
            "commonLabels: {a: '1', c: d}\ncommonAnnotations: {a: 'true'}",
            "labels: [{pairs: {a: one}}, {pairs: {b: two}, includeTemplates: true}, {pairs: {c: three}, includeSelectors: true}]",
            "labels: [{pairs: {a: one}, fields: [{kind: Pod, path: spec/nodeSelector, create: true}]}]",
            "replicas: [{name: x, count: 0}]",
            "images: [{name: app, newName: other, newTag: '2'}, {name: '${IMAGE}', newTag: a}]",
            "imageTags: [{name: app, tagSuffix: -s}]",
            "namePrefix: p-
vars:
- {name: V, objref: {apiVersion: v1, kind: Service, name: x}}
- {name: 'N', objref: {apiVersion: v1, kind: Service, name: x}, fieldref: {fieldpath: 'spec.ports[0].port'}}",
        ],
    );
}

#[test]
fn configurations_add_fields() {
    same_for_each(
        OBJECTS,
        &["configurations: [more.yaml]
namespace: moved
namePrefix: p-
commonLabels: {a: b}
replicas: [{name: web-custom, count: 2}]
images: [{name: one, newTag: '2'}]
== more.yaml
namespace: [{kind: Custom, path: spec/peer/namespace, create: true}]
namePrefix: [{kind: Service, path: spec/ports/name}]
commonLabels: [{kind: Custom, path: 'spec/containers[]/labels', create: true}]
replicas: [{kind: Custom, path: spec/size, create: true}]
images: [{kind: Custom, path: spec/containers/name}]"],
    );
}

#[test]
fn builtin_transformers() {
    let objects = format!("{OBJECTS}---\n{}", every_kind());
    for settings in [
        "LabelTransformer, labels: {a: 1}, fieldSpecs: [{path: metadata/labels, create: true}]",
        "AnnotationsTransformer, annotations: {a: b}, fieldSpecs: [{path: metadata/annotations}]",
        "PrefixSuffixTransformer, prefix: p-, suffix: -s, fieldSpecs: [{kind: Service, path: metadata/name}]",
        "SuffixTransformer, prefix: p-, suffix: -s, fieldSpecs: [{path: metadata/name}]",
        "NamespaceTransformer, unsetOnly: true, setRoleBindingSubjects: allServiceAccounts",
        "NamespaceTransformer, setRoleBindingSubjects: none, fieldSpecs: [{kind: Namespace, path: metadata/name}]",
        "ImageTagTransformer, imageTag: {name: app, newTag: v2}",
        "ReplicaCountTransformer, replica: {name: web, count: 4}, fieldSpecs: [{kind: Deployment, path: spec/replicas}]",
        "PatchTransformer, target: {kind: Custom}, patch: '- {op: remove, path: /spec}'",
        "PatchJson6902Transformer, target: {name: web-custom}, jsonOp: '- {op: remove, path: /spec}'",
        "PatchStrategicMergeTransformer, patches: '{apiVersion: v1, kind: Secret, metadata: {name: x}, type: a}'",
        "ReplacementTransformer, replacements: [{sourceValue: b, targets: [{select: {kind: Custom}}]}]",
    ] {
        let plugin = format!(
            "{{apiVersion: builtin, metadata: {{name: a, namespace: moved}}, kind: {settings}}}"
        );
        same_for_each(
            &objects,
            &[&format!("transformers: [plugin.yaml]\n== plugin.yaml\n{plugin}")],
        );
    }
}
