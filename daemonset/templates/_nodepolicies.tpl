{{/* The parts of nodepolicies.yaml, which explains how they fit together. */}}

{{/*
Takes the root, a policy's `name` and `spec`, and whether it is a `hook`.

It is written as JSON, which escapes whatever Helm would otherwise alter in a user's text: a last
line break, a line of three dashes, or the words "<no value>".
*/}}
{{- define "nodeward.nodePolicy" -}}
{{- $labels := include "nodeward.commonLabels" .root | fromYaml }}
{{- $annotations := dict
  "nodeward.dev/values-entry" .name
  "helm.sh/resource-policy" "keep"
  "argocd.argoproj.io/sync-options" "Delete=false" }}
{{- if .hook }}
  {{- /* Helm marks no hook as the release's own, and would then refuse to adopt it. */}}
  {{- $_ := set $labels "app.kubernetes.io/managed-by" "Helm" }}
  {{- $_ := set $annotations "meta.helm.sh/release-name" .root.Release.Name }}
  {{- $_ := set $annotations "meta.helm.sh/release-namespace" .root.Release.Namespace }}
  {{- $_ := set $annotations "helm.sh/hook" "post-install,post-upgrade" }}
{{- end -}}
apiVersion: nodeward.dev/v1alpha1
kind: NodePolicy
metadata:
  name: {{ toJson .name }}
  labels: {{ toJson $labels }}
  annotations: {{ toJson $annotations }}
spec: {{ toJson .spec }}
{{- end }}

{{/*
Takes a `value`, its `schema` from the CRD and its `path`, and fails on an unknown field or a wrong
type. Helm 3 would let the server drop a misspelt `when`, and the policy would then apply everywhere.
*/}}
{{- define "nodeward.checkFields" -}}
{{- $kinds := dict "object" "map" "array" "slice" "string" "string" "boolean" "bool" "integer" "float64 int64" }}
{{- if kindIs "invalid" .value }}
  {{- fail (printf "%s has no value. Remove it, or write \"\" for an empty one" .path) }}
{{- else if get .schema "x-kubernetes-int-or-string" }}
  {{- if not (has (kindOf .value) (list "string" "float64" "int64")) }}
    {{- fail (printf "%s must be a number or a quantity, but reads as %s" .path (toJson .value)) }}
  {{- end }}
{{- else if not (has (kindOf .value) (get $kinds .schema.type | splitList " ")) }}
  {{- fail (printf "%s must be of type %s, but reads as %s%s" .path .schema.type (toJson .value) (ternary ". Quote it" "" (eq .schema.type "string"))) }}
{{- else if eq .schema.type "array" }}
  {{- range $index, $item := .value }}
    {{- include "nodeward.checkFields" (dict "value" $item "schema" $.schema.items "path" (printf "%s[%d]" $.path $index)) }}
  {{- end }}
{{- else if eq .schema.type "object" }}
  {{- range $key, $member := .value }}
    {{- $schema := $.schema.additionalProperties | default (dig "properties" $key nil $.schema) }}
    {{- if not $schema }}
      {{- fail (printf "%s.%s is no field of a NodePolicy's spec. These are: %s" $.path $key (keys $.schema.properties | sortAlpha | join ", ")) }}
    {{- end }}
    {{- include "nodeward.checkFields" (dict "value" $member "schema" $schema "path" (print $.path "." $key)) }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Takes a `spec` and its `schema`. The digest is the same once the server has added its defaults. */}}
{{- define "nodeward.specDigest" -}}
{{- $stored := deepCopy .spec }}
{{- range $field, $schema := .schema.properties }}
  {{- if and (hasKey $schema "default") (not (hasKey $stored $field)) }}
    {{- $_ := set $stored $field $schema.default }}
  {{- end }}
{{- end }}
{{- toJson $stored | sha256sum }}
{{- end }}

{{/*
Gives, as JSON, the digest of each policy in the last revision that succeeded. A template cannot read
that revision's manifest, so each revision leaves its digests in a ConfigMap. A revision that fails
may have written it too, and then the digests from before it still count. Where Helm keeps its
records elsewhere than in these Secrets, every revision is taken to have succeeded.
*/}}
{{- define "nodeward.deployedDigests" -}}
{{- with and .Release.IsUpgrade (lookup "v1" "ConfigMap" .Release.Namespace "nodeward-policies").data }}
  {{- $release := lookup "v1" "Secret" $.Release.Namespace (printf "sh.helm.release.v1.%s.v%s" $.Release.Name .revision) }}
  {{- $succeeded := has (dig "metadata" "labels" "status" "deployed" $release) (list "deployed" "superseded") }}
  {{- ternary .after .before $succeeded }}
{{- else -}}
  {}
{{- end }}
{{- end }}

{{/*
Takes the root, a `live` policy, the `spec` that it should get, a spec's `schema`, and the digests of
the `wanted` and the `deployed` spec. It fails where Helm would report success without that result.

Without server-side apply, Helm never reads a custom resource. It sends the difference between two
revisions' manifests, and nothing for an object that it adopts. That gives the wanted spec only if
the cluster has the deployed one, or has the wanted one already.
*/}}
{{- define "nodeward.checkLive" -}}
{{- $name := .live.metadata.name }}
{{- if .live.metadata.deletionTimestamp }}
  {{- fail (printf "policies.%s names a NodePolicy that is being deleted, and would go after this release. Remove the entry, or run this again once `kubectl wait --for=delete nodepolicy/%s` succeeds" $name $name) }}
{{- end }}
{{- $serverSide := false }}
{{- if not (hasPrefix "v3" .root.Capabilities.HelmVersion.Version) }}
  {{- range .live.metadata.managedFields }}
    {{- $serverSide = or $serverSide (eq .operation "Apply") }}
  {{- end }}
{{- end }}
{{- $digest := include "nodeward.specDigest" (dict "spec" .live.spec "schema" .schema) }}
{{- if not (or $serverSide (eq $digest .wanted .deployed)) }}
  {{- /* An apostrophe is written as its JSON escape, so that it does not end the shell's quotation. */}}
  {{- $patch := list (dict "op" "replace" "path" "/spec" "value" .spec) | toJson | replace "'" "\\u0027" }}
  {{- fail (printf "policies.%s differs from the NodePolicy in the cluster, and Helm would not correct that, because its last successful revision does not have the cluster's spec. Make the entry match the cluster, or apply the entry with this command, and then run Helm again:\n\n  kubectl patch nodepolicy %s --type=json --patch '%s'" $name $name $patch) }}
{{- end }}
{{- end }}

{{/* Gives the names of the policies that an entry once made and that now have none, for NOTES.txt. */}}
{{- define "nodeward.keptPolicies" -}}
{{- $entries := list }}
{{- range $name, $spec := .Values.policies }}
  {{- if kindIs "map" $spec }}
    {{- $entries = append $entries $name }}
  {{- end }}
{{- end }}
{{- if and $entries (lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "nodepolicies.nodeward.dev") }}
  {{- range (lookup "nodeward.dev/v1alpha1" "NodePolicy" "" "").items }}
    {{- /* A copy that someone made under another name has the original's annotation. */}}
    {{- $entry := dig "annotations" "nodeward.dev/values-entry" "" .metadata }}
    {{- if and (eq $entry .metadata.name) (not (has $entry $entries)) (not .metadata.deletionTimestamp) }}
      {{- print " " $entry }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}
