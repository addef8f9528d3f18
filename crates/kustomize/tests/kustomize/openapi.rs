//! `openapi`.

use crate::tree::same;

const FILES: &str = "
== schema.yaml
definitions:
  Fleet:
    x-kubernetes-group-version-kind: [{group: a.test, version: v1, kind: Fleet}]
    properties:
      spec: {$ref: '#/definitions/Spec'}
  Spec:
    properties:
      ships: {type: array, items: {$ref: '#/definitions/Ship'}, x-kubernetes-patch-strategy: merge, x-kubernetes-patch-merge-key: id}
      whole: {type: array, items: {$ref: '#/definitions/Ship'}}
  Ship:
    properties:
      crew: {type: array, items: {type: object}, x-kubernetes-patch-strategy: 'merge,retainKeys', x-kubernetes-patch-merge-key: name}
paths:
  /apis/a.test/v1/fleets:
    get: {x-kubernetes-group-version-kind: {group: a.test, version: v1, kind: Fleet}}
== objects.yaml
apiVersion: a.test/v1
kind: Fleet
metadata: {name: a}
spec:
  ships: [{id: 1, crew: [{name: a}]}, {id: 2}]
  whole: [{id: 1}, {id: 2}]
---
{apiVersion: v1, kind: Pod, metadata: {name: b}, spec: {containers: [{name: a, image: a}, {name: b, image: b}]}}
== patch.yaml
{apiVersion: a.test/v1, kind: Fleet, metadata: {name: a}, spec: {ships: [{id: 1, crew: [{name: b}]}, {id: 3}], whole: [{id: 3}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: b}, spec: {containers: [{name: b, image: c}]}}";

#[test]
fn a_schema_says_which_lists_are_merged_and_which_kinds_have_no_namespace() {
    for setting in ["path: schema.yaml", "version: v1.21.2"] {
        same(&format!(
            "resources: [objects.yaml]\nnamespace: shop\npatches: [{{path: patch.yaml}}]\nopenapi: {{{setting}}}{FILES}"
        ));
    }
}
