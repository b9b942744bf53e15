{{- if and .Values.crd.install (not .Values.watchNamespaces) }}
{{- /* Templates, so that upgrades update them; kept, so that uninstalling deletes no Reconciler or Library. */}}
{{- range splitList "\n---\n" (.Files.Get "files/crd.yaml") }}
{{- $crd := fromYaml . }}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Delete=false") }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
