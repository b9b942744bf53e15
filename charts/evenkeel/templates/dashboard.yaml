{{- if .Values.monitoring.dashboard }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "evenkeel.name" . }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "evenkeel.labels" . | nindent 4 }}
    {{- /* The sidecar of Grafana's chart looks for this label. */}}
    {{- merge (dict) (.Values.monitoring.labels | default dict) (dict "grafana_dashboard" "1") | toYaml | nindent 4 }}
data:
  evenkeel.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
