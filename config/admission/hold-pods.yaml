# Keeps a ReplicaSet from deleting the pods that a RolloutPolicy has yet to drain. People, evictions, the
# kubelet and the garbage collector are not held back. It needs Kubernetes 1.30 or later.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: pawl-hold-pods
spec:
  failurePolicy: Ignore
  matchConstraints:
    objectSelector:
      matchExpressions:
        - {key: pawl.dev/held, operator: Exists}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE]}
  validations:
    - expression: request.userInfo.username != 'system:serviceaccount:kube-system:replicaset-controller'
      message: a RolloutPolicy holds this pod until pawl has drained it
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: pawl-hold-pods
spec:
  policyName: pawl-hold-pods
  validationActions: [Deny]
