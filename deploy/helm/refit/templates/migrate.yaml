{{- if .Values.migrations.enabled }}
{{- $part := dict "root" . "component" "migrate" "part" "migrate" "resources" .Values.scheduler.resources }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "refit.metadata" $part | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 3
  template:
    metadata:
      labels: {{- include "refit.selector" $part | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec: {{- include "refit.pod" $part | nindent 6 }}
{{- end }}
