//! `buildMetadata`.

use crate::alone::OBJECTS;
use crate::tree::same;

#[test]
fn origins_and_transformations_are_noted_through_bases_components_and_plugins() {
    for options in [
        "originAnnotations",
        "transformerAnnotations",
        "originAnnotations, transformerAnnotations, managedByLabel",
        "",
    ] {
        same(&format!(
            "buildMetadata: [{options}]
resources: [./sub/../base, own.yaml]
components: [part]
namespace: shop
nameSuffix: -b
labels: [{{pairs: {{a: b}}}}, {{pairs: {{c: d}}}}]
commonAnnotations: {{e: f}}
images: [{{name: app, newTag: '2'}}, {{name: other, newTag: '3'}}]
configMapGenerator: [{{name: made, behavior: merge, literals: [b=2]}}, {{name: swapped, behavior: replace}}]
generators: [plugins/secret.yaml]
transformers: ['{{apiVersion: builtin, kind: LabelTransformer, metadata: {{name: inline}}, labels: {{g: h}}, fieldSpecs: [{{path: metadata/labels, create: true}}]}}']
patches: [{{target: {{name: own}}, patch: '- {{op: replace, path: /metadata/annotations, value: {{i: j}}}}'}}]
replacements: [{{source: {{name: own}}, targets: [{{select: {{name: own}}, fieldPaths: [data.a]}}]}}]
== own.yaml
{{apiVersion: v1, kind: ConfigMap, metadata: {{name: own, annotations: {{x: y}}}}, data: {{a: b}}}}
---
{{apiVersion: v1, kind: ConfigMap, metadata: {{name: marked, annotations: {{config.kubernetes.io/origin: 'path: old'}}}}}}
== plugins/secret.yaml
{{apiVersion: builtin, kind: SecretGenerator, metadata: {{name: key, namespace: there}}, literals: [a=1]}}
== part/kustomization.yaml
{{apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component, commonLabels: {{k: l}}, secretGenerator: [{{name: part}}]}}
== base/kustomization.yml
resources: [deep/objects.yaml]
buildMetadata: [originAnnotations]
namePrefix: a-
replicas: [{{name: web, count: 2}}]
configMapGenerator: [{{name: made, literals: [a=1]}}, {{name: kept}}, {{name: swapped}}]
== base/deep/objects.yaml
{OBJECTS}"
        ));
    }
}
