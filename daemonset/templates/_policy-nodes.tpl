{{/*
CEL for whether `key` matches one of these globs. The schema allows no other special character. Each
dot is in brackets, because the match condition is made by cutting every `variables.` from the rules.
*/}}
{{- define "nodeward.admission.globs" -}}
{{- if . -}}
key.matches('(?i)^({{ join "|" . | replace "." "[.]" | replace "?" "(.)" | replace "*" "(.*)" }})$')
{{- else -}}
false
{{- end }}
{{- end }}

{{- define "nodeward.admission.nodeward-nodes" -}}
{{- $rules := include "nodeward.admission.nodeRules" . -}}
{{- $guard := .Values.config.guard -}}
{{- /*
These keep the match condition within CEL's cost limit. Taints and conditions are compared each with
each, and what a changed key costs grows with the length of the patterns that it is tried on.
*/ -}}
{{- $globs := print (include "nodeward.admission.globs" $guard.deny) (include "nodeward.admission.globs" $guard.allow) -}}
{{- $sizes := dict "keys" (div 60000 (add 300 (len $globs))) -}}
{{- range $name, $size := dict "labels" 1000 "annotations" 1000 "capacity" 1000 "allocatable" 1000 "taints" 100 "conditions" 100 }}
  {{- $sizes = merge $sizes (dict (print $name "Before") $size (print $name "After") $size) }}
{{- end -}}
matchConstraints:
  resourceRules:
    {{- include "nodeward.admission.rule" (list "" "nodes") | nindent 4 }}
{{ include "nodeward.admission.agentsUnlessValid" (dict "root" . "rules" $rules "sizes" $sizes) }}
{{ $rules }}
{{- end }}

{{/* The agent's guard (src/plan/guard.rs) again, where root on a node cannot switch it off. */}}
{{- define "nodeward.admission.nodeRules" -}}
{{- $guard := .Values.config.guard -}}
{{- $status := .Values.config.nodeStatus | default false -}}
variables:
  {{- /* The server lets a status change only through its subresource, which has rules of its own. */}}
  {{- include "nodeward.admission.variables" (dict "parts" "['metadata', 'spec', 'status']" "metadata" "['labels', 'annotations']") | nindent 2 }}
  {{- include "nodeward.admission.changed" (list "spec" "dyn(oldObject.spec)" "dyn(object.spec)" "['taints']") | nindent 2 }}
  {{- include "nodeward.admission.changedKeys" "labels" | nindent 2 }}
  {{- include "nodeward.admission.changedKeys" "annotations" | nindent 2 }}
  - name: taintsBefore
    expression: variables.specBefore.?taints.orValue([])
  - name: taintsAfter
    expression: variables.specAfter.?taints.orValue([])
  - name: taintsSet
    expression: variables.taintsAfter.filter(t, !(t in variables.taintsBefore))
  - name: taintsGone
    expression: variables.taintsBefore.filter(t, !(t in variables.taintsAfter))
  {{- if $status }}
  # Only a patch of the status can change it, so no other pays for the comparison.
  - name: isStatus
    expression: request.?subResource.orValue('') != ''
  {{- $ifStatus := "variables.isStatus ? variables.parts%s.?status.orValue({}) : {}" }}
  {{- include "nodeward.admission.changed" (list "status" (printf $ifStatus "Before") (printf $ifStatus "After") "['capacity', 'allocatable', 'conditions']") | nindent 2 }}
  {{- range list "capacity" "allocatable" }}
  {{- include "nodeward.admission.changed" (list . (printf "variables.statusBefore.?%s.orValue({})" .) (printf "variables.statusAfter.?%s.orValue({})" .)) | nindent 2 }}
  {{- end }}
  - name: conditionsBefore
    expression: variables.statusBefore.?conditions.orValue([])
  - name: conditionsAfter
    expression: variables.statusAfter.?conditions.orValue([])
  # The type of each condition that comes, goes or changes.
  - name: conditions
    expression: >-
      (variables.conditionsAfter.filter(c, !(c in variables.conditionsBefore))
        + variables.conditionsBefore.filter(c, !(c in variables.conditionsAfter))).map(c, c.?type.orValue(''))
  - name: typesAfter
    expression: variables.conditionsAfter.map(c, string(c.?type.orValue('')))
  # The kubelet says what is allocatable. Without one, the API server copies the capacity.
  - name: foreignStatus
    expression: >-
      variables.isStatus
      ? variables.status
        + variables.conditions.filter(t, t.matches('(?i)^(Ready|(Memory|Disk|PID)Pressure|NetworkUnavailable)$'))
            .map(t, 'conditions.' + t)
        + ['Ready', 'MemoryPressure', 'DiskPressure', 'PIDPressure', 'NetworkUnavailable']
            .filter(t, variables.typesAfter.indexOf(t) != variables.typesAfter.lastIndexOf(t)
              && size(variables.typesAfter.filter(other, other == t))
                > size(variables.conditionsBefore.filter(c, c.?type.orValue('') == t))).map(t, 'conditions.' + t)
        + variables.capacity.filter(k, !k.contains('/')).map(k, 'capacity.' + k)
        + variables.allocatable.filter(k, !k.contains('/')
            || variables.allocatableAfter[?k] != variables.capacityAfter[?k]).map(k, 'allocatable.' + k)
      : []
  {{- end }}
  # Every key that changes, less the agent's own bookkeeping.
  - name: keys
    expression: >-
      variables.labels.filter(k, k != 'nodeward.dev/state' && !k.startsWith('owner.nodeward.dev/'))
      + variables.annotations.filter(k, k != 'nodeward.dev/ledger')
      + (variables.taintsSet + variables.taintsGone).map(t, t.key)
      {{- if $status }}
      + variables.capacity + variables.allocatable + variables.conditions
      {{- end }}
  - name: bookkeeping
    expression: >-
      variables.keys.filter(key, key.startsWith('owner.nodeward.dev/')
        || key in ['nodeward.dev/ledger', 'nodeward.dev/paused', 'nodeward.dev/state'])
  - name: denied
    expression: >-
      variables.keys.filter(key, {{ include "nodeward.admission.globs" $guard.deny }})
  - name: reserved
    expression: >-
      variables.keys.filter(key, key.matches('(?i)^([^/]*[.])?(kubernetes|k8s)[.]io/')
        && (key.matches('(?i)^node-role[.]kubernetes[.]io/')
          ? key.matches('(?i)/(control-plane|master)$')
          : !key.matches('(?i)^(readiness[.]k8s|(ignore|startup|status)-taint[.]cluster-autoscaler[.]kubernetes)[.]io/'))
        {{- if ne (dig "nfd" "mode" "disabled" .Values.config.sources) "disabled" }}
        && !key.matches('(?i)^([^/]*[.])?(feature|profile)[.]node[.]kubernetes[.]io/')
        {{- end }}
        && !{{ include "nodeward.admission.globs" $guard.allow }})
validations:
  {{- include "nodeward.admission.validations" (dict "status" $status) | nindent 2 }}
  - expression: request.name == variables.node
    reason: Forbidden
    messageExpression: >-
      'The agent of ' + variables.node + ' may not change Node ' + request.name
      + '. Give the agent the name of its own Node.'
  - expression: size(variables.spec) == 0
    reason: Forbidden
    messageExpression: >-
      'An agent may not change spec.' + variables.spec[0] + '. Use another credential.'
  {{- if $status }}
  - expression: size(variables.foreignStatus) == 0
    reason: Forbidden
    messageExpression: >-
      'An agent may not change status.' + variables.foreignStatus[0] + '. Use another credential.'
  {{- end }}
  - expression: size(variables.bookkeeping) == 0
    reason: Forbidden
    messageExpression: >-
      'An agent may not change ' + variables.bookkeeping[0]
      + ', which nodeward keeps for itself and for people. Choose another key.'
  - expression: size(variables.denied) == 0
    reason: Forbidden
    messageExpression: >-
      'An agent may not change ' + variables.denied[0]
      + ', which config.guard.deny in the chart lists. Choose another key, or change that value.'
  - expression: size(variables.reserved) == 0
    reason: Forbidden
    messageExpression: >-
      'An agent may not change ' + variables.reserved[0]
      + ', which Kubernetes reserves. Choose another key, or list it in config.guard.allow in the chart.'
  {{- if not $guard.allowNoExecute }}
  - expression: variables.taintsSet.all(t, t.effect != 'NoExecute')
    reason: Forbidden
    messageExpression: >-
      'An agent may not set taint ' + variables.taintsSet.filter(t, t.effect == 'NoExecute')[0].key
      + ':NoExecute, which would evict pods. Use NoSchedule, or set config.guard.allowNoExecute in the chart.'
  {{- end }}
{{- end }}
