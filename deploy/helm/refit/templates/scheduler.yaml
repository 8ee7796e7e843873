{{- $args := list (printf "--allow-override=%t" .Values.scheduler.allowOverride) }}
{{- include "refit.service" (dict "root" . "component" "scheduler" "part" "scheduler" "args" $args
      "replicas" .Values.scheduler.replicas "resources" .Values.scheduler.resources) }}
