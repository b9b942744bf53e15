{{- define "evenkeel.name" -}}
{{ ternary .Release.Name (printf "%s-evenkeel" .Release.Name) (contains "evenkeel" .Release.Name) | trunc 50 | trimSuffix "-" }}
{{- end }}

{{/* Cluster-scoped names carry the namespace, since release names repeat across namespaces. */}}
{{- define "evenkeel.clusterName" -}}
{{ .Release.Namespace }}:{{ include "evenkeel.name" . }}
{{- end }}

{{- define "evenkeel.selector" -}}
app.kubernetes.io/name: evenkeel
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "evenkeel.labels" -}}
{{ include "evenkeel.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "evenkeel.metadata" -}}
name: {{ include "evenkeel.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "evenkeel.labels" . | nindent 2 }}
{{- end }}

{{/* A role and its binding. Takes the root, the kind, the name, a namespace or none, and the role's body. */}}
{{- define "evenkeel.grant" -}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}
metadata:
  name: {{ .name | quote }}
  {{- with .namespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels: {{- include "evenkeel.labels" .root | nindent 4 }}
{{ toYaml .body }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata:
  name: {{ .name | quote }}
  {{- with .namespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels: {{- include "evenkeel.labels" .root | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ .kind }}, name: {{ .name | quote }}}
subjects:
  - {kind: ServiceAccount, namespace: {{ .root.Release.Namespace | quote }}, name: {{ include "evenkeel.name" .root }}}
{{ end }}

{{/* The engine's ledgers and Leases. */}}
{{- define "evenkeel.homeRules" -}}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, patch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch, create, patch]}
{{- end }}

{{- define "evenkeel.baseRules" -}}
rules:
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get, list, watch]}
  - {apiGroups: [evenkeel.dev], resources: [reconcilers, libraries], verbs: [get, list, watch]}
  - {apiGroups: [evenkeel.dev], resources: [reconcilers/status], verbs: [patch]}
{{- end }}
