{{/* What the admission policies share. */}}

{{/* Takes a group and a resource. */}}
{{- define "nodeward.admission.rule" -}}
- apiGroups: [{{ first . | quote }}]
  apiVersions: ["*"]
  resources: [{{ last . }}, {{ last . }}/*]
  operations: [CREATE, UPDATE, DELETE]
{{- end }}

{{/* The group is matched too, so that a member with no node's name is refused and not exempt. */}}
{{- define "nodeward.admission.isAgent" -}}
request.userInfo.username == '{{ include "nodeward.user" . }}'
|| request.userInfo.username.startsWith('nodeward:node:')
|| 'nodeward:agents' in request.userInfo.?groups.orValue([])
{{- end }}

{{- define "nodeward.admission.agents" -}}
matchConditions:
  - name: agents
    expression: >-
      {{- include "nodeward.admission.isAgent" . | nindent 6 }}
{{- end }}

{{/*
The same, less the updates that pass every validation. Takes the `root`, the policy's variables and
validations as `rules`, and `sizes`: the most entries that some of the variables may have.

For a request that matches, the server converts both objects three more times, and works out every
variable again for the messages, even if none is needed. So the rules run once here, and only a
refusal pays for the rest. A match condition has no variables, so `[VALUE].all(NAME, ...)` stands for
each. It also has one cost limit for them all, so a request above `sizes` is left to the validations.
*/}}
{{- define "nodeward.admission.agentsUnlessValid" -}}
{{- $rules := fromYaml .rules -}}
{{- $lines := list -}}
{{- range $rules.variables }}
  {{- $bound := "" }}
  {{- if hasKey $.sizes .name }}{{ $bound = printf " size(%s) <= %d &&" .name (get $.sizes .name) }}{{ end }}
  {{- $lines = append $lines (printf "[%s].all(%s,%s" .expression .name $bound) }}
{{- end }}
{{- range $n, $validation := required "the admission policy's rules cannot be read" $rules.validations }}
  {{- $lines = append $lines (printf "%s(%s)" (ternary "" "&& " (eq $n 0)) $validation.expression) }}
{{- end -}}
matchConditions:
  - name: agents
    # Made from the variables and validations below. An update that passes them all is not matched.
    expression: |-
      ({{ include "nodeward.admission.isAgent" .root | indent 6 | trim }})
      && !(request.operation == 'UPDATE' &&
        {{- join "\n" $lines | replace "variables." "" | nindent 8 }}
      {{ repeat (len $rules.variables) ")" }})
{{- end }}

{{/*
Takes a name, two expressions for maps, and perhaps a CEL list of keys that may change. Defines
NAMEBefore, NAMEAfter, and NAME: the other keys that differ. The cost is linear, and no field is
named, so one that a later Kubernetes adds is covered.
*/}}
{{- define "nodeward.admission.changed" -}}
{{- $name := first . -}}
{{- $counts := "" -}}
{{- range slice . 3 }}{{ $counts = printf "!(k in %s) && " . }}{{ end -}}
- name: {{ $name }}Before
  expression: {{ index . 1 | quote }}
- name: {{ $name }}After
  expression: {{ index . 2 | quote }}
- name: {{ $name }}
  expression: >-
    {{- if not $counts }}
    variables.{{ $name }}Before == variables.{{ $name }}After ? [] :
    {{- end }}
    variables.{{ $name }}After.filter(k, {{ $counts }}variables.{{ $name }}Before[?k] != variables.{{ $name }}After[?k])
    + variables.{{ $name }}Before.filter(k, {{ $counts }}!(k in variables.{{ $name }}After))
{{- end }}

{{/* Takes a member of metadata that is a map. */}}
{{- define "nodeward.admission.changedKeys" -}}
{{ include "nodeward.admission.changed" (list . (printf "variables.metadataBefore.?%s.orValue({})" .) (printf "variables.metadataAfter.?%s.orValue({})" .)) }}
{{- end }}

{{/* The node that the credential is bound to, or nothing. */}}
{{- define "nodeward.admission.node" -}}
- name: node
  expression: >-
    request.userInfo.username.startsWith('nodeward:node:')
    ? request.userInfo.username.substring(size('nodeward:node:'))
    : request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
{{- end }}

{{- define "nodeward.admission.isBound" -}}
- expression: variables.node != ''
  reason: Forbidden
  message: >-
    This credential is bound to no node. Use the token of a pod on the node, or the identity that
    `nodeward enroll` grants.
{{- end }}

{{/* Takes, as CEL lists, the `parts` of the object and the `metadata` that may change. */}}
{{- define "nodeward.admission.variables" -}}
{{- $metadata := printf "%s, 'generation', 'managedFields', 'resourceVersion']" (trimSuffix "]" .metadata) -}}
{{ include "nodeward.admission.node" . }}
{{ include "nodeward.admission.changed" (list "parts" "dyn(oldObject)" "dyn(object)" .parts) }}
{{ include "nodeward.admission.changed" (list "metadata" "dyn(oldObject.metadata)" "dyn(object.metadata)" $metadata) }}
- name: foreignFields
  expression: variables.parts + variables.metadata.map(k, 'metadata.' + k)
{{- end }}

{{/* Takes `status`, if that may be written too. */}}
{{- define "nodeward.admission.validations" -}}
{{ include "nodeward.admission.isBound" . }}
- expression: request.operation == 'UPDATE' && request.?subResource.orValue('') {{ if .status }}in ['', 'status']{{ else }}== ''{{ end }}
  reason: Forbidden
  message: An agent may not create or delete this{{ if not .status }}, or write its status{{ end }}. Use another credential.
- expression: size(variables.foreignFields) == 0
  reason: Forbidden
  messageExpression: >-
    'An agent may not change ' + variables.foreignFields[0] + '. Use another credential.'
{{- end }}
