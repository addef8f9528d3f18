# Keeps a ReplicaSet or a StatefulSet from deleting the pods that a RolloutPolicy has yet to drain. People,
# evictions, the kubelet and the garbage collector are not held back. It needs Kubernetes 1.30 or later.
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
    # A StatefulSet has to delete a pod that has ended, to make it again.
    - expression: >-
        !(request.userInfo.username in [
          'system:serviceaccount:kube-system:replicaset-controller',
          'system:serviceaccount:kube-system:statefulset-controller'])
        || oldObject.status.phase in ['Failed', 'Succeeded']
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
