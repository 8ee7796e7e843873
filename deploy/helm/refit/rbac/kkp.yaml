# All that the kkp driver needs on a seed. Its tests run under this role. Reading
# a Cluster or its kubeconfig amounts to being admin of that user cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: refit-kkp
rules:
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system] # its UID is the seed's identity
    verbs: [get]
  - apiGroups: [kubermatic.k8c.io]
    resources: [clusters]
    verbs: [get, list, watch, patch]
  - apiGroups: [kubermatic.k8c.io]
    resources: [kubermaticconfigurations]
    verbs: [list]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [admin-kubeconfig]
    verbs: [get]
