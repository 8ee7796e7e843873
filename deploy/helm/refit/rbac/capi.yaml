# All that the capi driver needs on a management cluster. Its tests run under this role.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: refit-capi
rules:
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system] # its UID is the hub's identity
    verbs: [get]
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters, machinedeployments, machinepools]
    verbs: [get, list, watch, patch]
  - apiGroups: [cluster.x-k8s.io]
    resources: [machines, machinesets]
    verbs: [list, watch]
  # Optional. Routes then keep to the versions that a ClusterClass lists.
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusterclasses]
    verbs: [get]
  - apiGroups: [controlplane.cluster.x-k8s.io]
    resources: ["*"] # or the kinds that you use
    verbs: [get, list, watch, patch]
  # Optional. AKS and GKE keep their control planes in this group, and ROSA its pools' versions.
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [azuremanagedcontrolplanes, azureasomanagedcontrolplanes, gcpmanagedcontrolplanes, rosamachinepools]
    verbs: [get, list, watch, patch]
  # Optional. It gives the drift of templates and configs.
  - apiGroups: [infrastructure.cluster.x-k8s.io, bootstrap.cluster.x-k8s.io]
    resources: ["*"] # or the machine, config and template kinds that you use
    verbs: [get, list]
  # Optional. Refit clones templates to pin images. Add your provider's if it is not here.
  - apiGroups: [infrastructure.cluster.x-k8s.io, bootstrap.cluster.x-k8s.io]
    resources: [awsmachinetemplates, azuremachinetemplates, cloudstackmachinetemplates, devmachinetemplates,
      dockermachinetemplates, gcpmachinetemplates, hcloudmachinetemplates, kubevirtmachinetemplates,
      metal3machinetemplates, nutanixmachinetemplates, openstackmachinetemplates, proxmoxmachinetemplates,
      vspheremachinetemplates, k0sworkerconfigtemplates, kthreesconfigtemplates, kubeadmconfigtemplates,
      rke2configtemplates]
    verbs: [create, delete]
  # Optional. Checks need a cluster's kubeconfig, and so does a MachinePool with neither
  # Machines nor status.versions. Bind this rule by namespace, or list the Secrets' names.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
