# Tests put a group of their own in place of widgets.pawl.test, since a CRD is cluster-wide.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: widgets.widgets.pawl.test
spec:
  group: widgets.pawl.test
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: first edition
          type: object
