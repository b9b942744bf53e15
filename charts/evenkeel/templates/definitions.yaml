{{- if .Values.definitions }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "evenkeel.metadata" . | nindent 2 }}
data:
  {{- range $name, $spec := .Values.definitions }}
  {{- if hasKey $spec "libraries" }}
  {{- fail (printf "definitions.%s has libraries, and the chart has none: use the spec that `evenkeel build` prints" $name) }}
  {{- end }}
  {{- if and $.Values.class (not (hasKey $spec "class")) }}
  {{- $spec = set (deepCopy $spec) "class" $.Values.class }}
  {{- end }}
  {{- $definition := dict "apiVersion" "evenkeel.dev/v1alpha1" "kind" "Reconciler" "metadata" (dict "name" $name) "spec" $spec }}
  {{ printf "%s.json" $name | quote }}: {{ toPrettyJson $definition | toJson }}
  {{- end }}
{{- else if .Values.watchNamespaces }}
{{- fail "watchNamespaces needs definitions: Reconciler objects are cluster-scoped, so Roles cannot grant them" }}
{{- end }}
