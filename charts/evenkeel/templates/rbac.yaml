apiVersion: v1
kind: ServiceAccount
metadata: {{- include "evenkeel.metadata" . | nindent 2 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{ $name := include "evenkeel.clusterName" . -}}
{{ include "evenkeel.grant" (dict "root" . "kind" "Role" "name" (include "evenkeel.name" .) "namespace" .Release.Namespace "body" (include "evenkeel.homeRules" . | fromYaml)) }}
{{- range .Values.watchNamespaces }}
{{ include "evenkeel.grant" (dict "root" $ "kind" "Role" "name" $name "namespace" . "body" (dict "rules" $.Values.rbac.rules)) }}
{{- else }}
{{- $base := concat (include "evenkeel.baseRules" . | fromYaml).rules .Values.rbac.rules }}
{{ include "evenkeel.grant" (dict "root" . "kind" "ClusterRole" "name" $name "body" (dict "rules" $base)) }}
{{- $label := has .Values.class (list "" "default") | ternary "evenkeel.dev/aggregate-to-engine" (printf "class.evenkeel.dev/%s" .Values.class) }}
{{- $selectors := list (dict "matchLabels" (dict $label "true")) }}
{{ include "evenkeel.grant" (dict "root" . "kind" "ClusterRole" "name" (printf "%s:definitions" $name) "body" (dict "aggregationRule" (dict "clusterRoleSelectors" $selectors))) }}
{{- end }}
