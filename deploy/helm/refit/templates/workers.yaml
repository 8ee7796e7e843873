{{- range $source, $given := .Values.workers }}
{{- $worker := mergeOverwrite (deepCopy $.Values.workerDefaults) ($given | default dict) }}
{{- range $field, $_ := omit $worker "driver" "kubeconfigSecret" "secretNamespaces" "templateResources" "replicas" "capacity" "image" "extraArgs" "extraEnv" "serviceAccountAnnotations" "resources" }}
{{- fail (printf "workers.%s.%s is not a field of workerDefaults" $source $field) }}
{{- end }}
{{- $inCluster := not $worker.kubeconfigSecret }}
{{- $part := dict "root" $ "component" "worker" "part" (print "worker-" $source) "source" $source "inCluster" $inCluster
      "args" (concat (list (print "--source=" $source) (printf "--capacity=%d" (int $worker.capacity))) $worker.extraArgs)
      "env" $worker.extraEnv "image" $worker.image "kubeconfigSecret" $worker.kubeconfigSecret
      "accountAnnotations" $worker.serviceAccountAnnotations "replicas" $worker.replicas "resources" $worker.resources }}
{{- include "refit.service" $part }}
{{- if $inCluster }}
{{- $role := $.Files.Get (printf "rbac/%s.yaml" $worker.driver) | fromYaml }}
{{- if not $role.rules }}
{{- fail (printf "workers.%s needs a kubeconfigSecret or, if its hub is this cluster, a driver: capi, ocm, kkp or giantswarm" $source) }}
{{- end }}
{{- if and (eq $worker.driver "giantswarm") (not $worker.secretNamespaces) }}
{{- fail (printf "workers.%s needs secretNamespaces: those of its clusters, whose values and kubeconfigs it reads" $source) }}
{{- end }}
{{- $wide := list }}
{{- $confined := list }}
{{- range $role.rules }}
{{- $patchesApps := and (has "apps" .resources) (has "patch" .verbs) }}
{{- if or $patchesApps (and (has "" .apiGroups) (not .resourceNames)) }}{{ $confined = append $confined . }}{{ else }}{{ $wide = append $wide . }}{{ end }}
{{- end }}
{{- with $worker.templateResources }}
{{- $wide = append $wide (dict "apiGroups" (list "infrastructure.cluster.x-k8s.io" "bootstrap.cluster.x-k8s.io") "resources" . "verbs" (list "create" "delete")) }}
{{- end }}
{{- $account := include "refit.partName" $part }}
{{- $name := printf "%s:%s" $.Release.Namespace $account }}
{{- $subjects := list (dict "kind" "ServiceAccount" "name" $account "namespace" $.Release.Namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ quote $name }}}
rules: {{- toYaml $wide | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ quote $name }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $name }}}
subjects: {{ toJson $subjects }}
{{- range $worker.secretNamespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: {{ quote $name }}, namespace: {{ quote . }}}
rules: {{- toYaml $confined | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: {{ quote $name }}, namespace: {{ quote . }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ quote $name }}}
subjects: {{ toJson $subjects }}
{{- end }}
{{- end }}
{{- end }}
