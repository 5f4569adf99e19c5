{{- /*
The CRD is a template because Helm never upgrades what is in crds/. Deleting it would delete every
policy, so each tool is told in its own words to leave it.
*/}}
{{- $crd := .Files.Get "files/crd.yaml" | fromYaml }}
{{- $labels := set (include "nodeward.commonLabels" . | fromYaml) "app.kubernetes.io/component" "crd" }}
{{- $_ := set $crd.metadata "labels" $labels }}
{{- $_ := set $crd.metadata "annotations" (dict
  "helm.sh/resource-policy" "keep"
  "argocd.argoproj.io/sync-options" "Delete=false,Prune=false"
  "kustomize.toolkit.fluxcd.io/prune" "disabled") }}

{{- /*
kstatus, and so Flux, takes an object with no status for healthy, and waits for ever on one whose
observedGeneration is behind. So with the publisher a policy is behind from its creation. Without it
the schema has no status, and the API server drops any that was stored.
*/}}
{{- $version := first $crd.spec.versions }}
{{- $fields := $version.schema.openAPIV3Schema.properties }}
{{- if include "nodeward.publishes" . }}
  {{- $_ := set $fields.status "default" (dict "observedGeneration" -1) }}
{{- else }}
  {{- $_ := unset $fields "status" }}
  {{- $_ := unset $version "subresources" }}
  {{- $columns := list }}
  {{- range $version.additionalPrinterColumns }}
    {{- if not (hasPrefix ".status" .jsonPath) }}{{ $columns = append $columns . }}{{ end }}
  {{- end }}
  {{- $_ := set $version "additionalPrinterColumns" $columns }}
{{- end }}
{{- toYaml $crd }}
