{{/* What the admission policies share. */}}

{{/* Takes a group and a resource. */}}
{{- define "nodeward.admission.rule" -}}
- apiGroups: [{{ first . | quote }}]
  apiVersions: ["*"]
  resources: [{{ last . }}, {{ last . }}/*]
  operations: [CREATE, UPDATE, DELETE]
{{- end }}

{{/* The group is matched too, so that a member with no node's name is refused and not exempt. */}}
{{- define "nodeward.admission.agents" -}}
matchConditions:
  - name: agents
    expression: >-
      request.userInfo.username == '{{ include "nodeward.user" . }}'
      || request.userInfo.username.startsWith('nodeward:node:')
      || 'nodeward:agents' in request.userInfo.?groups.orValue([])
{{- end }}

{{/*
Takes a name and two expressions for maps. Defines NAMEBefore, NAMEAfter, and NAME: the keys that
differ. The cost is linear, and no field is named, so one that a later Kubernetes adds is covered.
*/}}
{{- define "nodeward.admission.changed" -}}
{{- $name := first . -}}
- name: {{ $name }}Before
  expression: {{ index . 1 }}
- name: {{ $name }}After
  expression: {{ index . 2 }}
- name: {{ $name }}
  expression: >-
    variables.{{ $name }}After.filter(k, !(k in variables.{{ $name }}Before)
      || variables.{{ $name }}Before[k] != variables.{{ $name }}After[k])
    + variables.{{ $name }}Before.filter(k, !(k in variables.{{ $name }}After))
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
{{ include "nodeward.admission.node" . }}
{{ include "nodeward.admission.changed" (list "parts" "dyn(oldObject)" "dyn(object)") }}
{{ include "nodeward.admission.changed" (list "metadata" "dyn(oldObject.metadata)" "dyn(object.metadata)") }}
- name: foreignFields
  expression: >-
    variables.parts.filter(k, !(k in {{ .parts }}))
    + variables.metadata
      .filter(k, !(k in {{ .metadata }} + ['generation', 'managedFields', 'resourceVersion']))
      .map(k, 'metadata.' + k)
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
