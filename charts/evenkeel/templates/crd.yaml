{{- if and .Values.crd.install (not .Values.watchNamespaces) }}
{{- /* A template, so that upgrades update it; kept, so that uninstalling deletes no Reconciler. */}}
{{- $crd := .Files.Get "files/crd.yaml" | fromYaml }}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Delete=false") }}
{{ toYaml $crd }}
{{- end }}
