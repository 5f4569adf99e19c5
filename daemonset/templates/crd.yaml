{{- /* Helm never upgrades what is in crds/. Deleting the CRD would delete every policy. */}}
{{- $crd := .Files.Get "files/crd.yaml" | fromYaml }}
{{- $labels := set (include "nodeward.labels" . | fromYaml) "app.kubernetes.io/component" "crd" }}
{{- $_ := set $crd.metadata "labels" $labels }}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
{{- toYaml $crd }}
