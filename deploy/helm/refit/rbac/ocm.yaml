# All that the ocm driver needs on a hub. Its tests run under this role.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: refit-ocm
rules:
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system] # its UID is the hub's identity
    verbs: [get]
  - apiGroups: [cluster.open-cluster-management.io]
    resources: [managedclusters]
    verbs: [get, list, watch, patch]
  - apiGroups: [cluster.open-cluster-management.io]
    resources: [managedclustersetbindings] # get is optional: it spares a job for one cluster a list
    verbs: [get, list]
  - apiGroups: [cluster.open-cluster-management.io]
    resources: [placementdecisions] # optional: for older workers, while Refit is upgraded
    verbs: [list]
  - apiGroups: [cluster.open-cluster-management.io]
    resources: [managedclustersets] # optional: names the clusters that no binding covers
    verbs: [get]
  - apiGroups: [cluster.open-cluster-management.io]
    resources: [placements]
    verbs: [get, list, create, delete]
  - apiGroups: [policy.open-cluster-management.io]
    resources: [placementbindings]
    verbs: [get, list, create, delete]
  - apiGroups: [policy.open-cluster-management.io]
    resources: [policies] # create and delete are for enforce: Copy only
    verbs: [get, list, watch, create, delete]
  - apiGroups: [policy.open-cluster-management.io]
    resources: [policysets] # optional: follows bindings and dependencies that name a set
    verbs: [get]
  # For a target of ManifestWorks only.
  - apiGroups: [work.open-cluster-management.io]
    resources: [manifestworks]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [work.open-cluster-management.io]
    resources: [manifestworkreplicasets]
    verbs: [get]
  # Optional. Checks read a cluster with the kubeconfig that you put in this Secret, in the cluster's namespace.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [refit-kubeconfig]
    verbs: [get]
