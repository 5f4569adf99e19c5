# Written by scripts/render-manifests. The order of the objects matters.
---
# Source: nodeward/templates/namespace.yaml
apiVersion: v1
kind: Namespace
metadata:
  name: "nodeward"
  labels:
    app.kubernetes.io/name: nodeward
    app.kubernetes.io/version: "0.1.0"
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/audit: privileged
    pod-security.kubernetes.io/warn: privileged

---
# Source: nodeward/templates/slots.yaml
apiVersion: v1
kind: Namespace
metadata:
  name: "nodeward-slots"
  labels:
    app.kubernetes.io/name: nodeward
    app.kubernetes.io/version: "0.1.0"
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    kustomize.toolkit.fluxcd.io/prune: disabled
---
# Source: nodeward/templates/resourcequota.yaml
apiVersion: v1
kind: ResourceQuota
metadata:
  name: nodeward-priority
  namespace: "nodeward"
  labels:
    app.kubernetes.io/name: nodeward
    app.kubernetes.io/version: "0.1.0"
spec:
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: ["system-node-critical"]}

---
# Source: nodeward/templates/serviceaccount.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nodeward
  namespace: "nodeward"
  labels:
    app.kubernetes.io/name: nodeward
    app.kubernetes.io/version: "0.1.0"
automountServiceAccountToken: false

---
# Source: nodeward/templates/configmap.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: nodeward
  namespace: "nodeward"
  labels:
    app.kubernetes.io/name: nodeward
    app.kubernetes.io/version: "0.1.0"
data:
  config.yaml: |
    guard:
      allow: []
      allowNoExecute: false
      deny: []
    hostRoot: /host
    listen: 127.0.0.1:9712
    sources:
      policy:
        mode: enforce
        pods: false

---
# Source: nodeward/templates/crd.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  labels:
    app.kubernetes.io/component: crd
    app.kubernetes.io/name: nodeward
    app.kubernetes.io/version: 0.1.0
  name: nodepolicies.nodeward.dev
spec:
  group: nodeward.dev
  names:
    kind: NodePolicy
    plural: nodepolicies
    shortNames:
    - nodepol
    singular: nodepolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.nodeSelector
      name: Selector
      type: string
    - jsonPath: .spec.allNodes
      name: All-Nodes
      type: boolean
    - jsonPath: .spec.priority
      name: Priority
      type: integer
    - jsonPath: .spec.existing
      name: Existing
      type: string
    - jsonPath: .spec.dryRun
      name: Dry-Run
      type: boolean
    - jsonPath: .spec.percent
      name: Percent
      type: integer
    - jsonPath: .spec.when
      name: When
      priority: 1
      type: string
    - jsonPath: .spec.deletionPolicy
      name: On-Delete
      priority: 1
      type: string
    - jsonPath: .spec.labels
      name: Labels
      priority: 1
      type: string
    - jsonPath: .spec.taints
      name: Taints
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Labels, annotations, taints and extended resources that each
          selected node puts on itself, and takes off again when the policy no longer
          asks for them.
        properties:
          spec:
            description: Which nodes the policy selects, and what it wants on them.
            properties:
              allNodes:
                description: Selects every node. Give either this or nodeSelector.
                type: boolean
              annotations:
                additionalProperties:
                  maxLength: 16384
                  nullable: true
                  type: string
                description: Annotations to set, 16 KiB at most with their keys.
                maxProperties: 256
                type: object
                x-kubernetes-validations:
                - messageExpression: '''%s %s''.format([self.filter(k, !(!format.qualifiedName().validate(k.lowerAscii()).hasValue()))[0],
                    "is no valid key: a key is an optional lower-case DNS name and
                    ''/'', then 1 to 63 letters, digits, ''-'', ''_'' or ''.'' that
                    start and end with a letter or digit"])'
                  rule: self.all(k, !format.qualifiedName().validate(k.lowerAscii()).hasValue())
                - messageExpression: '''%s %s''.format([self.filter(k, !(type(self[k])
                    == string))[0], "has no value; write '''' for an empty one"])'
                  rule: self.all(k, type(self[k]) == string)
                - messageExpression: '''%s %s''.format([self.filter(k, !(!(k in [''nodeward.dev/ledger'',
                    ''nodeward.dev/state'', ''nodeward.dev/paused''] || k.startsWith(''owner.nodeward.dev/''))))[0],
                    "is a key that nodeward keeps for itself"])'
                  rule: self.all(k, !(k in ['nodeward.dev/ledger', 'nodeward.dev/state',
                    'nodeward.dev/paused'] || k.startsWith('owner.nodeward.dev/')))
                - message: a policy has at most 16 KiB of annotations, keys included
                  rule: self.map(k, size(k) + size(bytes(self[k]))).sum() <= 16384
              annotationsFrom:
                additionalProperties:
                  maxLength: 2048
                  nullable: true
                  type: string
                description: Annotations whose values are CEL expressions. They count
                  towards the 16 KiB.
                maxProperties: 256
                type: object
                x-kubernetes-validations:
                - messageExpression: '''%s %s''.format([self.filter(k, !(!format.qualifiedName().validate(k.lowerAscii()).hasValue()))[0],
                    "is no valid key: a key is an optional lower-case DNS name and
                    ''/'', then 1 to 63 letters, digits, ''-'', ''_'' or ''.'' that
                    start and end with a letter or digit"])'
                  rule: self.all(k, !format.qualifiedName().validate(k.lowerAscii()).hasValue())
                - messageExpression: '''%s %s''.format([self.filter(k, !(type(self[k])
                    == string))[0], "has no value; write '''' for an empty one"])'
                  rule: self.all(k, type(self[k]) == string)
                - messageExpression: '''%s %s''.format([self.filter(k, !(!(k in [''nodeward.dev/ledger'',
                    ''nodeward.dev/state'', ''nodeward.dev/paused''] || k.startsWith(''owner.nodeward.dev/''))))[0],
                    "is a key that nodeward keeps for itself"])'
                  rule: self.all(k, !(k in ['nodeward.dev/ledger', 'nodeward.dev/state',
                    'nodeward.dev/paused'] || k.startsWith('owner.nodeward.dev/')))
              checks:
                additionalProperties:
                  description: It has exactly one of http, tcp, file and filesystem.
                  properties:
                    file:
                      description: A path on the host. It gives ok if that exists.
                      maxLength: 512
                      pattern: ^/[^\x00-\x1f\x7f]*$
                      title: write the host's absolute path, like /run/reboot-required
                      type: string
                    filesystem:
                      description: A path on the host. It gives freeBytes, freePercent,
                        freeInodesPercent and readOnly of its file system.
                      maxLength: 512
                      pattern: ^/[^\x00-\x1f\x7f]*$
                      title: write the host's absolute path, like /run/reboot-required
                      type: string
                    http:
                      description: A URL on loopback to GET. It gives status, and
                        ok if that is from 200 to 299.
                      maxLength: 512
                      pattern: ^http://(localhost|\[::1\]|127(\.(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])){3})(:([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5]))?(/[-._~!$&'()*+,;=:@%/?A-Za-z0-9]*)?$
                      title: write a URL like http://127.0.0.1:10248/healthz; the
                        scheme is http, and the host is 127.x.x.x, [::1] or localhost
                      type: string
                    interval:
                      description: The time between two runs, at least 1s. Absent
                        means 15s.
                      maxLength: 25
                      pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,5}s)?([0-9]{1,5}ms)?$
                      title: an interval is from 1s to 24h, and is written like 15s
                        or 5m
                      type: string
                      x-kubernetes-validations:
                      - message: an interval is from 1s to 24h, and is written like
                          15s or 5m
                        rule: duration(self) >= duration('1s') && duration(self) <=
                          duration('24h')
                    tcp:
                      description: An address and a port on loopback. It gives ok
                        if a connection is accepted.
                      maxLength: 512
                      pattern: ^(localhost|\[::1\]|127(\.(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])){3}):([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5])$
                      title: write an address like 127.0.0.1:6379; the host is 127.x.x.x,
                        [::1] or localhost
                      type: string
                    timeout:
                      description: How long a run may take, at least 100ms. Absent
                        means 5s.
                      maxLength: 25
                      pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,5}s)?([0-9]{1,5}ms)?$
                      title: a timeout is from 100ms to 24h, and is written like 500ms
                        or 5s
                      type: string
                      x-kubernetes-validations:
                      - message: a timeout is from 100ms to 24h, and is written like
                          500ms or 5s
                        rule: duration(self) >= duration('100ms') && duration(self)
                          <= duration('24h')
                  type: object
                  x-kubernetes-validations:
                  - message: give exactly one of http, tcp, file and filesystem
                    rule: '(has(self.http) ? 1 : 0) + (has(self.tcp) ? 1 : 0) + (has(self.file)
                      ? 1 : 0) + (has(self.filesystem) ? 1 : 0) == 1'
                description: What each selected node checks on itself, by name. Expressions
                  find the results under checks. They need sources.policy.checks in
                  the agent's configuration.
                maxProperties: 32
                type: object
                x-kubernetes-validations:
                - message: a check's name starts with a letter, and has at most 63
                    letters, digits, '_' and '-'
                  rule: self.all(k, k.matches('^[A-Za-z][-A-Za-z0-9_]{0,62}$'))
              clearAfter:
                description: How long when must have been false before the keys go.
                  Absent means 30s.
                maxLength: 25
                pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,5}s)?([0-9]{1,5}ms)?$
                title: a time is from 0s to 24h, and is written like 90s, 5m or 1h30m
                type: string
                x-kubernetes-validations:
                - message: a time is from 0s to 24h, and is written like 90s, 5m or
                    1h30m
                  rule: duration(self) <= duration('24h')
              conditions:
                description: Node conditions that are True while when is, and False
                  while it is not. They need nodeStatus in the agent's configuration.
                items:
                  properties:
                    messageFrom:
                      description: A CEL expression for the message while it is True.
                      maxLength: 2048
                      minLength: 1
                      type: string
                    reason:
                      description: The reason while it is True, as one word. Absent
                        means WhenIsTrue.
                      maxLength: 63
                      pattern: ^[A-Za-z][A-Za-z0-9_]*$
                      title: a reason is one word of letters and digits, such as TooHot
                      type: string
                    type:
                      description: Such as GPUUnhealthy. Those of Kubernetes itself,
                        such as Ready, are guarded.
                      maxLength: 317
                      type: string
                      x-kubernetes-validations:
                      - message: a key is an optional lower-case DNS name and '/',
                          then 1 to 63 letters, digits, '-', '_' or '.' that start
                          and end with a letter or digit
                        rule: '!format.qualifiedName().validate(self).hasValue()'
                      - message: nodeward keeps this key for itself
                        rule: '!(self in [''nodeward.dev/ledger'', ''nodeward.dev/state'',
                          ''nodeward.dev/paused''] || self.startsWith(''owner.nodeward.dev/''))'
                  required:
                  - type
                  type: object
                maxItems: 256
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              deletionPolicy:
                default: Remove
                description: What deleting the policy does to its keys. Remove takes
                  them back. Orphan leaves them, unowned.
                enum:
                - Remove
                - Orphan
                type: string
              dryRun:
                default: false
                description: If true, the policy keeps what it has, changes nothing,
                  and agents log what it would do.
                type: boolean
              existing:
                default: Keep
                description: What to do with a key that was there first. Keep leaves
                  it, and reports a different value. Replace overwrites it and puts
                  it back afterwards. Adopt overwrites it and removes it afterwards.
                enum:
                - Keep
                - Replace
                - Adopt
                type: string
              labelSets:
                description: Labels whose names are computed too. They count towards
                  the policy's 256 keys.
                items:
                  properties:
                    from:
                      description: A CEL expression that gives a list of names, each
                        a label with the value true, or a map of names to values.
                      maxLength: 2048
                      type: string
                    prefix:
                      description: 'What each label''s key starts with: a DNS name,
                        a slash, and perhaps more.'
                      maxLength: 316
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/([A-Za-z0-9][-A-Za-z0-9_.]{0,61})?$
                      title: a prefix is a lower-case DNS name, a '/' and perhaps
                        the start of a name, such as example.com/ or example.com/cpu-
                      type: string
                  required:
                  - from
                  - prefix
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-type: atomic
              labels:
                additionalProperties:
                  maxLength: 63
                  nullable: true
                  pattern: ^(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?$
                  title: a value is empty, or up to 63 letters, digits, '-', '_' or
                    '.' that start and end with a letter or digit
                  type: string
                description: Labels to set.
                maxProperties: 256
                type: object
                x-kubernetes-validations:
                - messageExpression: '''%s %s''.format([self.filter(k, !(!format.qualifiedName().validate(k).hasValue()))[0],
                    "is no valid key: a key is an optional lower-case DNS name and
                    ''/'', then 1 to 63 letters, digits, ''-'', ''_'' or ''.'' that
                    start and end with a letter or digit"])'
                  rule: self.all(k, !format.qualifiedName().validate(k).hasValue())
                - messageExpression: '''%s %s''.format([self.filter(k, !(type(self[k])
                    == string))[0], "has no value; write '''' for an empty one"])'
                  rule: self.all(k, type(self[k]) == string)
                - messageExpression: '''%s %s''.format([self.filter(k, !(!(k in [''nodeward.dev/ledger'',
                    ''nodeward.dev/state'', ''nodeward.dev/paused''] || k.startsWith(''owner.nodeward.dev/''))))[0],
                    "is a key that nodeward keeps for itself"])'
                  rule: self.all(k, !(k in ['nodeward.dev/ledger', 'nodeward.dev/state',
                    'nodeward.dev/paused'] || k.startsWith('owner.nodeward.dev/')))
              labelsFrom:
                additionalProperties:
                  maxLength: 2048
                  nullable: true
                  type: string
                description: Labels whose values are CEL expressions. One that gives
                  an empty optional is left out.
                maxProperties: 256
                type: object
                x-kubernetes-validations:
                - messageExpression: '''%s %s''.format([self.filter(k, !(!format.qualifiedName().validate(k).hasValue()))[0],
                    "is no valid key: a key is an optional lower-case DNS name and
                    ''/'', then 1 to 63 letters, digits, ''-'', ''_'' or ''.'' that
                    start and end with a letter or digit"])'
                  rule: self.all(k, !format.qualifiedName().validate(k).hasValue())
                - messageExpression: '''%s %s''.format([self.filter(k, !(type(self[k])
                    == string))[0], "has no value; write '''' for an empty one"])'
                  rule: self.all(k, type(self[k]) == string)
                - messageExpression: '''%s %s''.format([self.filter(k, !(!(k in [''nodeward.dev/ledger'',
                    ''nodeward.dev/state'', ''nodeward.dev/paused''] || k.startsWith(''owner.nodeward.dev/''))))[0],
                    "is a key that nodeward keeps for itself"])'
                  rule: self.all(k, !(k in ['nodeward.dev/ledger', 'nodeward.dev/state',
                    'nodeward.dev/paused'] || k.startsWith('owner.nodeward.dev/')))
              limit:
                description: Bounds how many nodes have the policy's keys at once.
                  Adding or lowering it takes no key away.
                properties:
                  nodes:
                    description: The most nodes. With 0, no further node gets the
                      keys.
                    format: int32
                    maximum: 10000
                    minimum: 0
                    type: integer
                  per:
                    description: A label's key. The limit then holds for each of its
                      values, and once for the nodes without it.
                    maxLength: 317
                    type: string
                    x-kubernetes-validations:
                    - message: a key is an optional lower-case DNS name and '/', then
                        1 to 63 letters, digits, '-', '_' or '.' that start and end
                        with a letter or digit
                      rule: '!format.qualifiedName().validate(self).hasValue()'
                    - message: nodeward keeps this key for itself
                      rule: '!(self in [''nodeward.dev/ledger'', ''nodeward.dev/state'',
                        ''nodeward.dev/paused''] || self.startsWith(''owner.nodeward.dev/''))'
                required:
                - nodes
                type: object
              nodeSelector:
                description: Selects nodes by label. It must not be empty. Give either
                  this or allNodes.
                properties:
                  matchExpressions:
                    description: Requirements that a node must all meet.
                    items:
                      properties:
                        key:
                          description: The label that the requirement is about.
                          maxLength: 317
                          type: string
                          x-kubernetes-validations:
                          - message: a key is an optional lower-case DNS name and
                              '/', then 1 to 63 letters, digits, '-', '_' or '.' that
                              start and end with a letter or digit
                            rule: '!format.qualifiedName().validate(self).hasValue()'
                          - message: nodeward keeps this key for itself
                            rule: '!(self in [''nodeward.dev/ledger'', ''nodeward.dev/state'',
                              ''nodeward.dev/paused''] || self.startsWith(''owner.nodeward.dev/''))'
                        operator:
                          description: How the label relates to the values. NotIn
                            also selects nodes that lack the label.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: The values for In and NotIn.
                          items:
                            maxLength: 63
                            pattern: ^(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?$
                            title: a value is empty, or up to 63 letters, digits,
                              '-', '_' or '.' that start and end with a letter or
                              digit
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist
                          take none
                        rule: '(self.operator in [''In'', ''NotIn'']) == ((has(self.values)
                          ? size(self.values) : 0) > 0)'
                    maxItems: 64
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      maxLength: 63
                      nullable: true
                      pattern: ^(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?$
                      title: a value is empty, or up to 63 letters, digits, '-', '_'
                        or '.' that start and end with a letter or digit
                      type: string
                    description: Labels that a node must have, with exactly these
                      values.
                    maxProperties: 64
                    type: object
                    x-kubernetes-validations:
                    - messageExpression: '''%s %s''.format([self.filter(k, !(!format.qualifiedName().validate(k).hasValue()))[0],
                        "is no valid key: a key is an optional lower-case DNS name
                        and ''/'', then 1 to 63 letters, digits, ''-'', ''_'' or ''.''
                        that start and end with a letter or digit"])'
                      rule: self.all(k, !format.qualifiedName().validate(k).hasValue())
                    - messageExpression: '''%s %s''.format([self.filter(k, !(type(self[k])
                        == string))[0], "has no value; write '''' for an empty one"])'
                      rule: self.all(k, type(self[k]) == string)
                    - messageExpression: '''%s %s''.format([self.filter(k, !(!(k in
                        [''nodeward.dev/ledger'', ''nodeward.dev/state'', ''nodeward.dev/paused'']
                        || k.startsWith(''owner.nodeward.dev/''))))[0], "is a key
                        that nodeward keeps for itself"])'
                      rule: self.all(k, !(k in ['nodeward.dev/ledger', 'nodeward.dev/state',
                        'nodeward.dev/paused'] || k.startsWith('owner.nodeward.dev/')))
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-validations:
                - message: 'the selector is empty; check its spelling, or use allNodes:
                    true to select every node'
                  rule: '(has(self.matchLabels) ? size(self.matchLabels) : 0) + (has(self.matchExpressions)
                    ? size(self.matchExpressions) : 0) > 0'
              percent:
                description: A stable share of the selected nodes, for a canary. Raising
                  it only adds nodes. Absent means 100.
                format: int32
                maximum: 100
                minimum: 0
                type: integer
              priority:
                default: 0
                description: Of two owners that disagree on a key, the higher priority
                  wins, then the older, then the first by name.
                format: int32
                maximum: 2147483647
                minimum: -2147483648
                type: integer
              remove:
                description: Keys to keep off the node, whoever wrote them. They are
                  never put back.
                properties:
                  annotations:
                    description: The keys of annotations to remove.
                    items:
                      maxLength: 317
                      type: string
                      x-kubernetes-validations:
                      - message: a key is an optional lower-case DNS name and '/',
                          then 1 to 63 letters, digits, '-', '_' or '.' that start
                          and end with a letter or digit
                        rule: '!format.qualifiedName().validate(self.lowerAscii()).hasValue()'
                      - message: nodeward keeps this key for itself
                        rule: '!(self in [''nodeward.dev/ledger'', ''nodeward.dev/state'',
                          ''nodeward.dev/paused''] || self.startsWith(''owner.nodeward.dev/''))'
                    maxItems: 256
                    type: array
                    x-kubernetes-list-type: set
                  labels:
                    description: The keys of labels to remove.
                    items:
                      maxLength: 317
                      type: string
                      x-kubernetes-validations:
                      - message: a key is an optional lower-case DNS name and '/',
                          then 1 to 63 letters, digits, '-', '_' or '.' that start
                          and end with a letter or digit
                        rule: '!format.qualifiedName().validate(self).hasValue()'
                      - message: nodeward keeps this key for itself
                        rule: '!(self in [''nodeward.dev/ledger'', ''nodeward.dev/state'',
                          ''nodeward.dev/paused''] || self.startsWith(''owner.nodeward.dev/''))'
                    maxItems: 256
                    type: array
                    x-kubernetes-list-type: set
                  taints:
                    description: Taints to remove.
                    items:
                      properties:
                        effect:
                          description: What the taint does to pods that do not tolerate
                            it.
                          enum:
                          - NoSchedule
                          - PreferNoSchedule
                          - NoExecute
                          type: string
                        key:
                          description: The taint's key. Its value does not matter.
                          maxLength: 317
                          type: string
                          x-kubernetes-validations:
                          - message: a key is an optional lower-case DNS name and
                              '/', then 1 to 63 letters, digits, '-', '_' or '.' that
                              start and end with a letter or digit
                            rule: '!format.qualifiedName().validate(self).hasValue()'
                          - message: nodeward keeps this key for itself
                            rule: '!(self in [''nodeward.dev/ledger'', ''nodeward.dev/state'',
                              ''nodeward.dev/paused''] || self.startsWith(''owner.nodeward.dev/''))'
                      required:
                      - effect
                      - key
                      type: object
                    maxItems: 256
                    type: array
                    x-kubernetes-list-map-keys:
                    - key
                    - effect
                    x-kubernetes-list-type: map
                type: object
              resources:
                additionalProperties:
                  maxLength: 32
                  minimum: 0
                  nullable: true
                  pattern: ^[0-9]+((\.[0-9]+)?([kMGTP]|[KMGTP]i))?$
                  title: an amount is a whole number that is not negative, such as
                    2 or 16Gi
                  x-kubernetes-int-or-string: true
                description: Extended resources to put in the node's capacity. They
                  need nodeStatus in the agent's configuration.
                maxProperties: 256
                type: object
                x-kubernetes-validations:
                - messageExpression: '''%s %s''.format([self.filter(k, !(k.contains(''/'')
                    && !k.startsWith(''requests.'') && !format.qualifiedName().validate(''requests.''
                    + k).hasValue()))[0], "is no valid key: a resource''s name is
                    a lower-case DNS name that does not start with ''requests.'',
                    a ''/'', then 1 to 63 letters, digits, ''-'', ''_'' or ''.'' that
                    start and end with a letter or digit"])'
                  rule: self.all(k, k.contains('/') && !k.startsWith('requests.')
                    && !format.qualifiedName().validate('requests.' + k).hasValue())
                - messageExpression: '''%s %s''.format([self.filter(k, !(type(self[k])
                    != null_type))[0], "has no value"])'
                  rule: self.all(k, type(self[k]) != null_type)
                - messageExpression: '''%s %s''.format([self.filter(k, !(!(k in [''nodeward.dev/ledger'',
                    ''nodeward.dev/state'', ''nodeward.dev/paused''] || k.startsWith(''owner.nodeward.dev/''))))[0],
                    "is a key that nodeward keeps for itself"])'
                  rule: self.all(k, !(k in ['nodeward.dev/ledger', 'nodeward.dev/state',
                    'nodeward.dev/paused'] || k.startsWith('owner.nodeward.dev/')))
              resourcesFrom:
                additionalProperties:
                  maxLength: 2048
                  nullable: true
                  type: string
                description: Extended resources whose amounts are CEL expressions.
                  One that gives an empty optional is left out.
                maxProperties: 256
                type: object
                x-kubernetes-validations:
                - messageExpression: '''%s %s''.format([self.filter(k, !(k.contains(''/'')
                    && !k.startsWith(''requests.'') && !format.qualifiedName().validate(''requests.''
                    + k).hasValue()))[0], "is no valid key: a resource''s name is
                    a lower-case DNS name that does not start with ''requests.'',
                    a ''/'', then 1 to 63 letters, digits, ''-'', ''_'' or ''.'' that
                    start and end with a letter or digit"])'
                  rule: self.all(k, k.contains('/') && !k.startsWith('requests.')
                    && !format.qualifiedName().validate('requests.' + k).hasValue())
                - messageExpression: '''%s %s''.format([self.filter(k, !(type(self[k])
                    != null_type))[0], "has no value"])'
                  rule: self.all(k, type(self[k]) != null_type)
                - messageExpression: '''%s %s''.format([self.filter(k, !(!(k in [''nodeward.dev/ledger'',
                    ''nodeward.dev/state'', ''nodeward.dev/paused''] || k.startsWith(''owner.nodeward.dev/''))))[0],
                    "is a key that nodeward keeps for itself"])'
                  rule: self.all(k, !(k in ['nodeward.dev/ledger', 'nodeward.dev/state',
                    'nodeward.dev/paused'] || k.startsWith('owner.nodeward.dev/')))
              rollout:
                description: Paces a creation or an edit. A node that waits keeps
                  the keys that it has.
                properties:
                  atOnce:
                    description: How many nodes follow at a time. 0 pauses. Absent
                      means all.
                    format: int32
                    maximum: 10000
                    minimum: 0
                    type: integer
                  healthy:
                    description: A CEL expression like when. A node makes way for
                      the next once it has been true for soak.
                    maxLength: 2048
                    type: string
                  percent:
                    description: The share of the nodes that may follow. 0 pauses.
                      Absent means 100.
                    format: int32
                    maximum: 100
                    minimum: 0
                    type: integer
                  soak:
                    description: How long a node that has followed must be healthy.
                      Absent means 0s.
                    maxLength: 25
                    pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,5}s)?([0-9]{1,5}ms)?$
                    title: a time is from 0s to 24h, and is written like 90s, 5m or
                      1h30m
                    type: string
                    x-kubernetes-validations:
                    - message: a time is from 0s to 24h, and is written like 90s,
                        5m or 1h30m
                      rule: duration(self) <= duration('24h')
                type: object
                x-kubernetes-validations:
                - message: a rollout needs percent or atOnce; check their spelling
                  rule: has(self.percent) || has(self.atOnce)
                - message: healthy and soak need atOnce, or no node would wait for
                    them
                  rule: has(self.atOnce) || !has(self.healthy) && !has(self.soak)
              setAfter:
                description: How long when must have been true before the keys are
                  set. Absent means 0s.
                maxLength: 25
                pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,5}s)?([0-9]{1,5}ms)?$
                title: a time is from 0s to 24h, and is written like 90s, 5m or 1h30m
                type: string
                x-kubernetes-validations:
                - message: a time is from 0s to 24h, and is written like 90s, 5m or
                    1h30m
                  rule: duration(self) <= duration('24h')
              spread:
                description: A creation, an edit or a deletion reaches the nodes evenly
                  over this time. Absent means 0s.
                maxLength: 25
                pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,5}s)?([0-9]{1,5}ms)?$
                title: a time is from 0s to 24h, and is written like 90s, 5m or 1h30m
                type: string
                x-kubernetes-validations:
                - message: a time is from 0s to 24h, and is written like 90s, 5m or
                    1h30m
                  rule: duration(self) <= duration('24h')
              startupTaints:
                description: Taints that the kubelet registers, lifted in the write
                  that completes this policy's keys.
                items:
                  properties:
                    continuous:
                      description: If true, the taint is put back while when is false.
                      type: boolean
                    effect:
                      description: What the taint does to pods that do not tolerate
                        it.
                      enum:
                      - NoSchedule
                      - PreferNoSchedule
                      - NoExecute
                      type: string
                    everyBoot:
                      description: If true, the taint is put back once after each
                        reboot, until when is true.
                      type: boolean
                    key:
                      description: The taint's key. It is lifted whatever its value.
                      maxLength: 317
                      type: string
                      x-kubernetes-validations:
                      - message: a key is an optional lower-case DNS name and '/',
                          then 1 to 63 letters, digits, '-', '_' or '.' that start
                          and end with a letter or digit
                        rule: '!format.qualifiedName().validate(self).hasValue()'
                      - message: nodeward keeps this key for itself
                        rule: '!(self in [''nodeward.dev/ledger'', ''nodeward.dev/state'',
                          ''nodeward.dev/paused''] || self.startsWith(''owner.nodeward.dev/''))'
                    value:
                      description: The value with which the taint is put back. Absent
                        means the value that the node had.
                      maxLength: 63
                      pattern: ^(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?$
                      title: a value is empty, or up to 63 letters, digits, '-', '_'
                        or '.' that start and end with a letter or digit
                      type: string
                  required:
                  - effect
                  - key
                  type: object
                maxItems: 256
                type: array
                x-kubernetes-list-map-keys:
                - key
                - effect
                x-kubernetes-list-type: map
              taints:
                description: Taints to set. NoExecute needs guard.allowNoExecute in
                  the agent's configuration.
                items:
                  properties:
                    effect:
                      description: What the taint does to pods that do not tolerate
                        it.
                      enum:
                      - NoSchedule
                      - PreferNoSchedule
                      - NoExecute
                      type: string
                    key:
                      description: The taint's key. With the effect, it is the taint's
                        identity.
                      maxLength: 317
                      type: string
                      x-kubernetes-validations:
                      - message: a key is an optional lower-case DNS name and '/',
                          then 1 to 63 letters, digits, '-', '_' or '.' that start
                          and end with a letter or digit
                        rule: '!format.qualifiedName().validate(self).hasValue()'
                      - message: nodeward keeps this key for itself
                        rule: '!(self in [''nodeward.dev/ledger'', ''nodeward.dev/state'',
                          ''nodeward.dev/paused''] || self.startsWith(''owner.nodeward.dev/''))'
                    value:
                      description: The taint's value, if it has one.
                      maxLength: 63
                      pattern: ^(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?$
                      title: a value is empty, or up to 63 letters, digits, '-', '_'
                        or '.' that start and end with a letter or digit
                      type: string
                  required:
                  - effect
                  - key
                  type: object
                maxItems: 256
                type: array
                x-kubernetes-list-map-keys:
                - key
                - effect
                x-kubernetes-list-type: map
              when:
                description: A CEL expression over node, conditions, readyDaemonSets,
                  csiDrivers, metrics, series, checks and host. A selected node has
                  the keys only while it is true.
                maxLength: 2048
                type: string
            type: object
            x-kubernetes-validations:
            - message: 'give exactly one of nodeSelector and allNodes: true'
              rule: has(self.nodeSelector) != (has(self.allNodes) && self.allNodes)
            - message: a policy has at most 256 keys
              rule: '(has(self.labels) ? size(self.labels) : 0) + (has(self.labelsFrom)
                ? size(self.labelsFrom) : 0) + (has(self.annotations) ? size(self.annotations)
                : 0) + (has(self.annotationsFrom) ? size(self.annotationsFrom) : 0)
                + (has(self.resources) ? size(self.resources) : 0) + (has(self.resourcesFrom)
                ? size(self.resourcesFrom) : 0) + (has(self.conditions) ? size(self.conditions)
                : 0) + (has(self.taints) ? size(self.taints) : 0) + (has(self.startupTaints)
                ? size(self.startupTaints) : 0) + (has(self.remove) && has(self.remove.labels)
                ? size(self.remove.labels) : 0) + (has(self.remove) && has(self.remove.annotations)
                ? size(self.remove.annotations) : 0) + (has(self.remove) && has(self.remove.taints)
                ? size(self.remove.taints) : 0) <= 256'
            - message: a limit would leave the other nodes' startupTaints on for ever
              rule: '!(has(self.limit) && (has(self.startupTaints) ? size(self.startupTaints)
                : 0) > 0)'
            - message: a percent below 100 would leave the other nodes' startupTaints
                on for ever
              rule: '!(has(self.percent) && self.percent < 100 && (has(self.startupTaints)
                ? size(self.startupTaints) : 0) > 0)'
            - message: a key is in both labels and labelsFrom
              rule: '!(has(self.labels) && has(self.labelsFrom) && self.labelsFrom.exists(k,
                k in self.labels))'
            - message: a key is in both labels and remove.labels
              rule: '!(has(self.labels) && has(self.remove) && has(self.remove.labels)
                && self.remove.labels.exists(k, k in self.labels))'
            - message: a key is in both labelsFrom and remove.labels
              rule: '!(has(self.labelsFrom) && has(self.remove) && has(self.remove.labels)
                && self.remove.labels.exists(k, k in self.labelsFrom))'
            - message: a key is in both annotations and annotationsFrom
              rule: '!(has(self.annotations) && has(self.annotationsFrom) && self.annotationsFrom.exists(k,
                k in self.annotations))'
            - message: a key is in both annotations and remove.annotations
              rule: '!(has(self.annotations) && has(self.remove) && has(self.remove.annotations)
                && self.remove.annotations.exists(k, k in self.annotations))'
            - message: a key is in both annotationsFrom and remove.annotations
              rule: '!(has(self.annotationsFrom) && has(self.remove) && has(self.remove.annotations)
                && self.remove.annotations.exists(k, k in self.annotationsFrom))'
            - message: a key is in both resources and resourcesFrom
              rule: '!(has(self.resources) && has(self.resourcesFrom) && self.resourcesFrom.exists(k,
                k in self.resources))'
            - message: a key is in both taints and remove.taints
              rule: '!(has(self.taints) && has(self.remove) && has(self.remove.taints)
                && self.taints.exists(a, self.remove.taints.exists(b, a.key == b.key
                && a.effect == b.effect)))'
            - message: a key is in both taints and startupTaints
              rule: '!(has(self.taints) && has(self.startupTaints) && self.taints.exists(a,
                self.startupTaints.exists(b, a.key == b.key && a.effect == b.effect)))'
            - message: a key is in both startupTaints and remove.taints
              rule: '!(has(self.startupTaints) && has(self.remove) && has(self.remove.taints)
                && self.startupTaints.exists(a, self.remove.taints.exists(b, a.key
                == b.key && a.effect == b.effect)))'
        required:
        - spec
        title: NodePolicy
        type: object
    served: true
    storage: true

---
# Source: nodeward/templates/rbac-read.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeward-read-owners
  labels:
    app.kubernetes.io/name: nodeward
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [nodeward.dev]
    resources: [nodepolicies]
    verbs: [list, watch]
  # To tell an absent CRD from an API server that is still starting.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      - nodepolicies.nodeward.dev
    verbs: [list, watch]
---
# Source: nodeward/templates/rbac-read.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeward-read-nodes
  labels:
    app.kubernetes.io/name: nodeward
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
---
# Source: nodeward/templates/rbac-write.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeward-write-nodes
  labels:
    app.kubernetes.io/name: nodeward
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
---
# Source: nodeward/templates/rbac-write.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeward-write-owners
  labels:
    app.kubernetes.io/name: nodeward
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [nodeward.dev]
    resources: [nodepolicies]
    verbs: [patch]
---
# Source: nodeward/templates/rbac-read.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodeward-read-owners
  labels:
    app.kubernetes.io/name: nodeward
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodeward-read-owners}
subjects:
  - kind: ServiceAccount
    name: nodeward
    namespace: nodeward
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: nodeward:agents
---
# Source: nodeward/templates/rbac-read.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodeward-read-nodes
  labels:
    app.kubernetes.io/name: nodeward
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodeward-read-nodes}
subjects:
  - kind: ServiceAccount
    name: nodeward
    namespace: nodeward
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: nodeward:agents

---
# Source: nodeward/templates/rbac-write.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodeward-write-events
  namespace: default
  labels:
    app.kubernetes.io/name: nodeward
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
# Source: nodeward/templates/slots.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodeward-write-slots
  namespace: "nodeward-slots"
  labels:
    app.kubernetes.io/name: nodeward
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch, create, delete]

---
# Source: nodeward/templates/rbac-write.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nodeward-write-events
  namespace: "default"
  labels:
    app.kubernetes.io/name: nodeward
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nodeward-write-events}
subjects:
  - kind: ServiceAccount
    name: nodeward
    namespace: nodeward
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: nodeward:agents

---
# Source: nodeward/templates/daemonset.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: nodeward
  namespace: "nodeward"
  labels:
    app.kubernetes.io/name: nodeward
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: nodeward
  minReadySeconds: 10
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app.kubernetes.io/name: nodeward
        app.kubernetes.io/version: 0.1.0
      annotations:
        nodeward.dev/config-checksum: 6fca82f296001c88e285dc9673e3dc665887064949b5864de24c39010f0eadd6
    spec:
      serviceAccountName: nodeward
      automountServiceAccountToken: true
      hostNetwork: true
      dnsPolicy: Default
      enableServiceLinks: false
      terminationGracePeriodSeconds: 10
      priorityClassName: "system-node-critical"
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: nodeward.dev/agent
                operator: NotIn
                values:
                - systemd
      tolerations:
        - operator: Exists
      containers:
        - name: nodeward
          image: "localhost/nodeward:0.1.0"
          imagePullPolicy: IfNotPresent
          args: [run]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          ports:
            - {name: metrics, containerPort: 9712}
          livenessProbe:
            httpGet: {host: 127.0.0.1, port: metrics, path: /healthz}
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 4
          readinessProbe:
            httpGet: {host: 127.0.0.1, port: metrics, path: /readyz}
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 12
          resources:
            limits:
              memory: 128Mi
            requests:
              cpu: 5m
              memory: 24Mi
          securityContext:
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
            seccompProfile:
              type: RuntimeDefault
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: config, mountPath: /etc/nodeward, readOnly: true}
            - {name: journal, mountPath: /run/systemd/journal, readOnly: true}
      volumes:
        - name: config
          configMap: {name: nodeward}
        - name: journal
          hostPath: {path: /run/systemd/journal, type: DirectoryOrCreate}

---
# Source: nodeward/templates/flowcontrol.yaml
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: nodeward
  labels:
    app.kubernetes.io/name: nodeward
    app.kubernetes.io/version: "0.1.0"
spec:
  priorityLevelConfiguration: {name: nodeward}
  matchingPrecedence: 850
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {namespace: "nodeward", name: nodeward}
        - kind: Group
          group: {name: "nodeward:agents"}
      resourceRules:
        - {verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true}
      nonResourceRules:
        - {verbs: ["*"], nonResourceURLs: ["*"]}

---
# Source: nodeward/templates/admission.yaml
apiVersion: v1
kind: List
metadata:
  name: nodeward
items:
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata:
      name: nodeward-nodes
      labels:
        app.kubernetes.io/name: nodeward
        app.kubernetes.io/version: "0.1.0"
      annotations: {argocd.argoproj.io/sync-wave: "-1"}
    spec:
      failurePolicy: Fail
      matchConstraints:
        resourceRules:
          - apiGroups: [""]
            apiVersions: ["*"]
            resources: [nodes, nodes/*]
            operations: [CREATE, UPDATE, DELETE]
      matchConditions:
        - name: agents
          # Made from the variables and validations below. An update that passes them all is not matched.
          expression: |-
            (request.userInfo.username == 'system:serviceaccount:nodeward:nodeward'
            || request.userInfo.username.startsWith('nodeward:node:')
            || 'nodeward:agents' in request.userInfo.?groups.orValue([]))
            && !(request.operation == 'UPDATE' &&
              [request.userInfo.username.startsWith('nodeward:node:') ? request.userInfo.username.substring(size('nodeward:node:')) : request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')].all(node,
              [dyn(oldObject)].all(partsBefore,
              [dyn(object)].all(partsAfter,
              [partsAfter.filter(k, !(k in ['metadata', 'spec', 'status']) && partsBefore[?k] != partsAfter[?k]) + partsBefore.filter(k, !(k in ['metadata', 'spec', 'status']) && !(k in partsAfter))].all(parts,
              [dyn(oldObject.metadata)].all(metadataBefore,
              [dyn(object.metadata)].all(metadataAfter,
              [metadataAfter.filter(k, !(k in ['labels', 'annotations', 'generation', 'managedFields', 'resourceVersion']) && metadataBefore[?k] != metadataAfter[?k]) + metadataBefore.filter(k, !(k in ['labels', 'annotations', 'generation', 'managedFields', 'resourceVersion']) && !(k in metadataAfter))].all(metadata,
              [parts + metadata.map(k, 'metadata.' + k)].all(foreignFields,
              [dyn(oldObject.spec)].all(specBefore,
              [dyn(object.spec)].all(specAfter,
              [specAfter.filter(k, !(k in ['taints']) && specBefore[?k] != specAfter[?k]) + specBefore.filter(k, !(k in ['taints']) && !(k in specAfter))].all(spec,
              [metadataBefore.?labels.orValue({})].all(labelsBefore, size(labelsBefore) <= 1000 &&
              [metadataAfter.?labels.orValue({})].all(labelsAfter, size(labelsAfter) <= 1000 &&
              [labelsBefore == labelsAfter ? [] : labelsAfter.filter(k, labelsBefore[?k] != labelsAfter[?k]) + labelsBefore.filter(k, !(k in labelsAfter))].all(labels,
              [metadataBefore.?annotations.orValue({})].all(annotationsBefore, size(annotationsBefore) <= 1000 &&
              [metadataAfter.?annotations.orValue({})].all(annotationsAfter, size(annotationsAfter) <= 1000 &&
              [annotationsBefore == annotationsAfter ? [] : annotationsAfter.filter(k, annotationsBefore[?k] != annotationsAfter[?k]) + annotationsBefore.filter(k, !(k in annotationsAfter))].all(annotations,
              [specBefore.?taints.orValue([])].all(taintsBefore, size(taintsBefore) <= 100 &&
              [specAfter.?taints.orValue([])].all(taintsAfter, size(taintsAfter) <= 100 &&
              [taintsAfter.filter(t, !(t in taintsBefore))].all(taintsSet,
              [taintsBefore.filter(t, !(t in taintsAfter))].all(taintsGone,
              [labels.filter(k, k != 'nodeward.dev/state' && !k.startsWith('owner.nodeward.dev/')) + annotations.filter(k, k != 'nodeward.dev/ledger') + (taintsSet + taintsGone).map(t, t.key)].all(keys, size(keys) <= 193 &&
              [keys.filter(key, key.startsWith('owner.nodeward.dev/')
                || key in ['nodeward.dev/ledger', 'nodeward.dev/paused', 'nodeward.dev/state'])].all(bookkeeping,
              [keys.filter(key, false)].all(denied,
              [keys.filter(key, key.matches('(?i)^([^/]*[.])?(kubernetes|k8s)[.]io/')
                && (key.matches('(?i)^node-role[.]kubernetes[.]io/')
                  ? key.matches('(?i)/(control-plane|master)$')
                  : !key.matches('(?i)^(readiness[.]k8s|(ignore|startup|status)-taint[.]cluster-autoscaler[.]kubernetes)[.]io/'))
                && !false)].all(reserved,
              (node != '')
              && (request.operation == 'UPDATE' && request.?subResource.orValue('') == '')
              && (size(foreignFields) == 0)
              && (request.name == node)
              && (size(spec) == 0)
              && (size(bookkeeping) == 0)
              && (size(denied) == 0)
              && (size(reserved) == 0)
              && (taintsSet.all(t, t.effect != 'NoExecute'))
            ))))))))))))))))))))))))))
      variables:
        - name: node
          expression: >-
            request.userInfo.username.startsWith('nodeward:node:')
            ? request.userInfo.username.substring(size('nodeward:node:'))
            : request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
        - name: partsBefore
          expression: "dyn(oldObject)"
        - name: partsAfter
          expression: "dyn(object)"
        - name: parts
          expression: >-
            variables.partsAfter.filter(k, !(k in ['metadata', 'spec', 'status']) && variables.partsBefore[?k] != variables.partsAfter[?k])
            + variables.partsBefore.filter(k, !(k in ['metadata', 'spec', 'status']) && !(k in variables.partsAfter))
        - name: metadataBefore
          expression: "dyn(oldObject.metadata)"
        - name: metadataAfter
          expression: "dyn(object.metadata)"
        - name: metadata
          expression: >-
            variables.metadataAfter.filter(k, !(k in ['labels', 'annotations', 'generation', 'managedFields', 'resourceVersion']) && variables.metadataBefore[?k] != variables.metadataAfter[?k])
            + variables.metadataBefore.filter(k, !(k in ['labels', 'annotations', 'generation', 'managedFields', 'resourceVersion']) && !(k in variables.metadataAfter))
        - name: foreignFields
          expression: variables.parts + variables.metadata.map(k, 'metadata.' + k)
        - name: specBefore
          expression: "dyn(oldObject.spec)"
        - name: specAfter
          expression: "dyn(object.spec)"
        - name: spec
          expression: >-
            variables.specAfter.filter(k, !(k in ['taints']) && variables.specBefore[?k] != variables.specAfter[?k])
            + variables.specBefore.filter(k, !(k in ['taints']) && !(k in variables.specAfter))
        - name: labelsBefore
          expression: "variables.metadataBefore.?labels.orValue({})"
        - name: labelsAfter
          expression: "variables.metadataAfter.?labels.orValue({})"
        - name: labels
          expression: >-
            variables.labelsBefore == variables.labelsAfter ? [] :
            variables.labelsAfter.filter(k, variables.labelsBefore[?k] != variables.labelsAfter[?k])
            + variables.labelsBefore.filter(k, !(k in variables.labelsAfter))
        - name: annotationsBefore
          expression: "variables.metadataBefore.?annotations.orValue({})"
        - name: annotationsAfter
          expression: "variables.metadataAfter.?annotations.orValue({})"
        - name: annotations
          expression: >-
            variables.annotationsBefore == variables.annotationsAfter ? [] :
            variables.annotationsAfter.filter(k, variables.annotationsBefore[?k] != variables.annotationsAfter[?k])
            + variables.annotationsBefore.filter(k, !(k in variables.annotationsAfter))
        - name: taintsBefore
          expression: variables.specBefore.?taints.orValue([])
        - name: taintsAfter
          expression: variables.specAfter.?taints.orValue([])
        - name: taintsSet
          expression: variables.taintsAfter.filter(t, !(t in variables.taintsBefore))
        - name: taintsGone
          expression: variables.taintsBefore.filter(t, !(t in variables.taintsAfter))
        # Every key that changes, less the agent's own bookkeeping.
        - name: keys
          expression: >-
            variables.labels.filter(k, k != 'nodeward.dev/state' && !k.startsWith('owner.nodeward.dev/'))
            + variables.annotations.filter(k, k != 'nodeward.dev/ledger')
            + (variables.taintsSet + variables.taintsGone).map(t, t.key)
        - name: bookkeeping
          expression: >-
            variables.keys.filter(key, key.startsWith('owner.nodeward.dev/')
              || key in ['nodeward.dev/ledger', 'nodeward.dev/paused', 'nodeward.dev/state'])
        - name: denied
          expression: >-
            variables.keys.filter(key, false)
        - name: reserved
          expression: >-
            variables.keys.filter(key, key.matches('(?i)^([^/]*[.])?(kubernetes|k8s)[.]io/')
              && (key.matches('(?i)^node-role[.]kubernetes[.]io/')
                ? key.matches('(?i)/(control-plane|master)$')
                : !key.matches('(?i)^(readiness[.]k8s|(ignore|startup|status)-taint[.]cluster-autoscaler[.]kubernetes)[.]io/'))
              && !false)
      validations:
        - expression: variables.node != ''
          reason: Forbidden
          message: >-
            This credential is bound to no node. Use the token of a pod on the node, or the identity that
            `nodeward enroll` grants.
        - expression: request.operation == 'UPDATE' && request.?subResource.orValue('') == ''
          reason: Forbidden
          message: An agent may not create or delete this, or write its status. Use another credential.
        - expression: size(variables.foreignFields) == 0
          reason: Forbidden
          messageExpression: >-
            'An agent may not change ' + variables.foreignFields[0] + '. Use another credential.'
        - expression: request.name == variables.node
          reason: Forbidden
          messageExpression: >-
            'The agent of ' + variables.node + ' may not change Node ' + request.name
            + '. Give the agent the name of its own Node.'
        - expression: size(variables.spec) == 0
          reason: Forbidden
          messageExpression: >-
            'An agent may not change spec.' + variables.spec[0] + '. Use another credential.'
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
        - expression: variables.taintsSet.all(t, t.effect != 'NoExecute')
          reason: Forbidden
          messageExpression: >-
            'An agent may not set taint ' + variables.taintsSet.filter(t, t.effect == 'NoExecute')[0].key
            + ':NoExecute, which would evict pods. Use NoSchedule, or set config.guard.allowNoExecute in the chart.'
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicyBinding
    metadata:
      name: nodeward-nodes
      labels:
        app.kubernetes.io/name: nodeward
        app.kubernetes.io/version: "0.1.0"
      annotations: {argocd.argoproj.io/sync-wave: "-1"}
    spec:
      policyName: nodeward-nodes
      validationActions: [Deny]
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata:
      name: nodeward-holds
      labels:
        app.kubernetes.io/name: nodeward
        app.kubernetes.io/version: "0.1.0"
      annotations: {argocd.argoproj.io/sync-wave: "-1"}
    spec:
      failurePolicy: Fail
      matchConstraints:
        resourceRules:
          - apiGroups: ["nodeward.dev"]
            apiVersions: ["*"]
            resources: [nodepolicies, nodepolicies/*]
            operations: [CREATE, UPDATE, DELETE]
          - apiGroups: ["node.bootc.dev"]
            apiVersions: ["*"]
            resources: [bootcnodepools, bootcnodepools/*]
            operations: [CREATE, UPDATE, DELETE]
      matchConditions:
        - name: agents
          expression: >-
            request.userInfo.username == 'system:serviceaccount:nodeward:nodeward'
            || request.userInfo.username.startsWith('nodeward:node:')
            || 'nodeward:agents' in request.userInfo.?groups.orValue([])
      variables:
        - name: node
          expression: >-
            request.userInfo.username.startsWith('nodeward:node:')
            ? request.userInfo.username.substring(size('nodeward:node:'))
            : request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
        - name: partsBefore
          expression: "dyn(oldObject)"
        - name: partsAfter
          expression: "dyn(object)"
        - name: parts
          expression: >-
            variables.partsAfter.filter(k, !(k in ['metadata']) && variables.partsBefore[?k] != variables.partsAfter[?k])
            + variables.partsBefore.filter(k, !(k in ['metadata']) && !(k in variables.partsAfter))
        - name: metadataBefore
          expression: "dyn(oldObject.metadata)"
        - name: metadataAfter
          expression: "dyn(object.metadata)"
        - name: metadata
          expression: >-
            variables.metadataAfter.filter(k, !(k in ['finalizers', 'generation', 'managedFields', 'resourceVersion']) && variables.metadataBefore[?k] != variables.metadataAfter[?k])
            + variables.metadataBefore.filter(k, !(k in ['finalizers', 'generation', 'managedFields', 'resourceVersion']) && !(k in variables.metadataAfter))
        - name: foreignFields
          expression: variables.parts + variables.metadata.map(k, 'metadata.' + k)
        - name: finalizersBefore
          expression: variables.metadataBefore.?finalizers.orValue([]).map(f, string(f))
        - name: lookupBefore
          expression: url('/?' + variables.finalizersBefore.join('&')).getQuery()
        - name: finalizersAfter
          expression: variables.metadataAfter.?finalizers.orValue([]).map(f, string(f))
        - name: lookupAfter
          expression: url('/?' + variables.finalizersAfter.join('&')).getQuery()
        - name: added
          expression: variables.finalizersAfter.filter(f, !(f in variables.lookupBefore))
        - name: removed
          expression: variables.finalizersBefore.filter(f, !(f in variables.lookupAfter))
        - name: foreignFinalizers
          expression: (variables.added + variables.removed).filter(f, f != 'nodeward.dev/cleanup')
      validations:
        - expression: variables.node != ''
          reason: Forbidden
          message: >-
            This credential is bound to no node. Use the token of a pod on the node, or the identity that
            `nodeward enroll` grants.
        - expression: request.operation == 'UPDATE' && request.?subResource.orValue('') == ''
          reason: Forbidden
          message: An agent may not create or delete this, or write its status. Use another credential.
        - expression: size(variables.foreignFields) == 0
          reason: Forbidden
          messageExpression: >-
            'An agent may not change ' + variables.foreignFields[0] + '. Use another credential.'
        - expression: size(variables.foreignFinalizers) == 0
          reason: Forbidden
          messageExpression: >-
            'An agent may not change finalizer ' + variables.foreignFinalizers[0]
            + ', only nodeward.dev/cleanup. Use another credential.'
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicyBinding
    metadata:
      name: nodeward-holds
      labels:
        app.kubernetes.io/name: nodeward
        app.kubernetes.io/version: "0.1.0"
      annotations: {argocd.argoproj.io/sync-wave: "-1"}
    spec:
      policyName: nodeward-holds
      validationActions: [Deny]
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata:
      name: nodeward-lvms
      labels:
        app.kubernetes.io/name: nodeward
        app.kubernetes.io/version: "0.1.0"
      annotations: {argocd.argoproj.io/sync-wave: "-1"}
    spec:
      failurePolicy: Fail
      matchConstraints:
        resourceRules:
          - apiGroups: ["lvm.topolvm.io"]
            apiVersions: ["*"]
            resources: [lvmvolumegroups, lvmvolumegroups/*]
            operations: [CREATE, UPDATE, DELETE]
      matchConditions:
        - name: agents
          expression: >-
            request.userInfo.username == 'system:serviceaccount:nodeward:nodeward'
            || request.userInfo.username.startsWith('nodeward:node:')
            || 'nodeward:agents' in request.userInfo.?groups.orValue([])
      variables:
        - name: node
          expression: >-
            request.userInfo.username.startsWith('nodeward:node:')
            ? request.userInfo.username.substring(size('nodeward:node:'))
            : request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
        - name: partsBefore
          expression: "dyn(oldObject)"
        - name: partsAfter
          expression: "dyn(object)"
        - name: parts
          expression: >-
            variables.partsAfter.filter(k, !(k in ['metadata']) && variables.partsBefore[?k] != variables.partsAfter[?k])
            + variables.partsBefore.filter(k, !(k in ['metadata']) && !(k in variables.partsAfter))
        - name: metadataBefore
          expression: "dyn(oldObject.metadata)"
        - name: metadataAfter
          expression: "dyn(object.metadata)"
        - name: metadata
          expression: >-
            variables.metadataAfter.filter(k, !(k in ['annotations', 'finalizers', 'generation', 'managedFields', 'resourceVersion']) && variables.metadataBefore[?k] != variables.metadataAfter[?k])
            + variables.metadataBefore.filter(k, !(k in ['annotations', 'finalizers', 'generation', 'managedFields', 'resourceVersion']) && !(k in variables.metadataAfter))
        - name: foreignFields
          expression: variables.parts + variables.metadata.map(k, 'metadata.' + k)
        - name: annotationsBefore
          expression: "variables.metadataBefore.?annotations.orValue({})"
        - name: annotationsAfter
          expression: "variables.metadataAfter.?annotations.orValue({})"
        - name: annotations
          expression: >-
            variables.annotationsBefore == variables.annotationsAfter ? [] :
            variables.annotationsAfter.filter(k, variables.annotationsBefore[?k] != variables.annotationsAfter[?k])
            + variables.annotationsBefore.filter(k, !(k in variables.annotationsAfter))
        - name: finalizersBefore
          expression: variables.metadataBefore.?finalizers.orValue([]).map(f, string(f))
        - name: lookupBefore
          expression: url('/?' + variables.finalizersBefore.join('&')).getQuery()
        - name: finalizersAfter
          expression: variables.metadataAfter.?finalizers.orValue([]).map(f, string(f))
        - name: lookupAfter
          expression: url('/?' + variables.finalizersAfter.join('&')).getQuery()
        - name: added
          expression: variables.finalizersAfter.filter(f, !(f in variables.lookupBefore))
        - name: removed
          expression: variables.finalizersBefore.filter(f, !(f in variables.lookupAfter))
        - name: foreignAnnotations
          expression: >-
            variables.annotations.filter(k, k != 'wiped.devices.lvms.openshift.io/' + variables.node
              && (k in variables.annotationsAfter || !k.startsWith('wiped.devices.lvms.openshift.io/')))
        - name: foreignFinalizers
          expression: >-
            variables.added + variables.removed.filter(f, !f.startsWith('cleanup.vgmanager.node.topolvm.io/'))
      validations:
        - expression: variables.node != ''
          reason: Forbidden
          message: >-
            This credential is bound to no node. Use the token of a pod on the node, or the identity that
            `nodeward enroll` grants.
        - expression: request.operation == 'UPDATE' && request.?subResource.orValue('') == ''
          reason: Forbidden
          message: An agent may not create or delete this, or write its status. Use another credential.
        - expression: size(variables.foreignFields) == 0
          reason: Forbidden
          messageExpression: >-
            'An agent may not change ' + variables.foreignFields[0] + '. Use another credential.'
        - expression: request.namespace == 'openshift-lvm-storage'
          reason: Forbidden
          message: >-
            An agent may change LVMVolumeGroups only in namespace openshift-lvm-storage. Set
            config.sources.lvms.namespace in the chart.
        - expression: size(variables.foreignAnnotations) == 0
          reason: Forbidden
          messageExpression: >-
            'The agent of ' + variables.node + ' may not change annotation ' + variables.foreignAnnotations[0]
            + '. It may set its own marker, and remove others if config.sources.lvms.sweep is on in the chart.'
        - expression: size(variables.foreignFinalizers) == 0
          reason: Forbidden
          messageExpression: >-
            'The agent of ' + variables.node + ' may not change finalizer ' + variables.foreignFinalizers[0]
            + '. It may remove that of its own node, and those of others if config.sources.lvms.sweep is on in the chart.'
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicyBinding
    metadata:
      name: nodeward-lvms
      labels:
        app.kubernetes.io/name: nodeward
        app.kubernetes.io/version: "0.1.0"
      annotations: {argocd.argoproj.io/sync-wave: "-1"}
    spec:
      policyName: nodeward-lvms
      validationActions: [Deny]
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata:
      name: nodeward-inventories
      labels:
        app.kubernetes.io/name: nodeward
        app.kubernetes.io/version: "0.1.0"
      annotations: {argocd.argoproj.io/sync-wave: "-1"}
    spec:
      failurePolicy: Fail
      matchConstraints:
        resourceRules:
          - apiGroups: ["nodeward.dev"]
            apiVersions: ["*"]
            resources: [nodeinventories, nodeinventories/*]
            operations: [CREATE, UPDATE, DELETE]
      matchConditions:
        - name: agents
          expression: >-
            request.userInfo.username == 'system:serviceaccount:nodeward:nodeward'
            || request.userInfo.username.startsWith('nodeward:node:')
            || 'nodeward:agents' in request.userInfo.?groups.orValue([])
      variables:
        - name: node
          expression: >-
            request.userInfo.username.startsWith('nodeward:node:')
            ? request.userInfo.username.substring(size('nodeward:node:'))
            : request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
        - name: before
          expression: "oldObject == null ? dyn({}) : dyn(oldObject.metadata)"
        - name: after
          expression: "object == null ? dyn({}) : dyn(object.metadata)"
        - name: owners
          expression: variables.after.?ownerReferences.orValue([])
      validations:
        - expression: variables.node != ''
          reason: Forbidden
          message: >-
            This credential is bound to no node. Use the token of a pod on the node, or the identity that
            `nodeward enroll` grants.
        - expression: request.operation != 'DELETE'
          reason: Forbidden
          message: An agent may not delete a NodeInventory. Use another credential.
        - expression: variables.after.?name.orValue('') == variables.node
          reason: Forbidden
          messageExpression: >-
            'The agent of ' + variables.node + ' may write only its own NodeInventory.'
        - expression: >-
            size(variables.owners) == 1 && variables.owners.all(o, o.apiVersion == 'v1' && o.kind == 'Node'
              && o.name == variables.node && !o.?blockOwnerDeletion.orValue(false))
          reason: Forbidden
          message: A NodeInventory must have its own Node as its one owner, and not block that Node's deletion.
        - expression: >-
            ['labels', 'annotations', 'finalizers'].all(k, variables.after[?k] == variables.before[?k])
          reason: Forbidden
          message: An agent may not change a NodeInventory's labels, annotations or finalizers. Use another credential.
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicyBinding
    metadata:
      name: nodeward-inventories
      labels:
        app.kubernetes.io/name: nodeward
        app.kubernetes.io/version: "0.1.0"
      annotations: {argocd.argoproj.io/sync-wave: "-1"}
    spec:
      policyName: nodeward-inventories
      validationActions: [Deny]
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata:
      name: nodeward-slots
      labels:
        app.kubernetes.io/name: nodeward
        app.kubernetes.io/version: "0.1.0"
      annotations: {argocd.argoproj.io/sync-wave: "-1"}
    spec:
      failurePolicy: Fail
      matchConstraints:
        resourceRules:
          - apiGroups: ["coordination.k8s.io"]
            apiVersions: ["*"]
            resources: [leases, leases/*]
            operations: [CREATE, UPDATE, DELETE]
      matchConditions:
        - name: agents
          expression: >-
            request.userInfo.username == 'system:serviceaccount:nodeward:nodeward'
            || request.userInfo.username.startsWith('nodeward:node:')
            || 'nodeward:agents' in request.userInfo.?groups.orValue([])
      variables:
        - name: node
          expression: >-
            request.userInfo.username.startsWith('nodeward:node:')
            ? request.userInfo.username.substring(size('nodeward:node:'))
            : request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
        - name: lease
          expression: "request.operation == 'DELETE' ? dyn(oldObject) : dyn(object)"
        - name: owners
          expression: variables.lease.metadata.?ownerReferences.orValue([])
      validations:
        - expression: variables.node != ''
          reason: Forbidden
          message: >-
            This credential is bound to no node. Use the token of a pod on the node, or the identity that
            `nodeward enroll` grants.
        - expression: >-
            request.namespace == 'nodeward-slots'
            && 'nodeward.dev/semaphore' in variables.lease.metadata.?labels.orValue({})
            && variables.lease.metadata.name.matches('-(limit|rollout)-[0-9a-f]{12}-x?[0-9a-f]+$')
          reason: Forbidden
          message: An agent may touch no Lease but a slot in namespace nodeward-slots. Use another credential.
        - expression: request.operation != 'UPDATE'
          reason: Forbidden
          message: An agent may make and delete a slot, but not change one.
        - expression: >-
            size(variables.owners) == 1 && variables.owners.all(o, o.apiVersion == 'v1' && o.kind == 'Node'
              && o.name == variables.node)
            && variables.lease.?spec.?holderIdentity.orValue('') == variables.node
          reason: Forbidden
          messageExpression: >-
            'The agent of ' + variables.node + ' may make and delete only its own slots.'
        - expression: >-
            request.operation == 'DELETE' || size(variables.lease.metadata.?finalizers.orValue([])) == 0
              && variables.owners.all(o, !o.?blockOwnerDeletion.orValue(false)) && size(variables.lease.spec) == 1
          reason: Forbidden
          message: A slot has no finalizer, does not block its Node's deletion, and has only a holderIdentity.
        - expression: >-
            request.operation != 'DELETE' || dyn(request.options).?propagationPolicy.orValue('Background') == 'Background'
              && !dyn(request.options).?orphanDependents.orValue(false)
          reason: Forbidden
          message: An agent may delete a slot only in the background.
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicyBinding
    metadata:
      name: nodeward-slots
      labels:
        app.kubernetes.io/name: nodeward
        app.kubernetes.io/version: "0.1.0"
      annotations: {argocd.argoproj.io/sync-wave: "-1"}
    spec:
      policyName: nodeward-slots
      validationActions: [Deny]
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata:
      name: nodeward-write-nodes
      labels:
        app.kubernetes.io/name: nodeward
        app.kubernetes.io/version: "0.1.0"
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodeward-write-nodes}
    subjects:
      - kind: ServiceAccount
        name: nodeward
        namespace: nodeward
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata:
      name: nodeward-write-owners
      labels:
        app.kubernetes.io/name: nodeward
        app.kubernetes.io/version: "0.1.0"
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodeward-write-owners}
    subjects:
      - kind: ServiceAccount
        name: nodeward
        namespace: nodeward
      - apiGroup: rbac.authorization.k8s.io
        kind: Group
        name: nodeward:agents
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: RoleBinding
    metadata:
      name: nodeward-write-slots
      namespace: "nodeward-slots"
      labels:
        app.kubernetes.io/name: nodeward
        app.kubernetes.io/version: "0.1.0"
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nodeward-write-slots}
    subjects:
      - kind: ServiceAccount
        name: nodeward
        namespace: nodeward
      - apiGroup: rbac.authorization.k8s.io
        kind: Group
        name: nodeward:agents

---
# Source: nodeward/templates/flowcontrol.yaml
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: nodeward
  labels:
    app.kubernetes.io/name: nodeward
    app.kubernetes.io/version: "0.1.0"
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 20
    lendablePercent: 50
    borrowingLimitPercent: 100
    limitResponse:
      type: Queue
      queuing: {queues: 64, handSize: 8, queueLengthLimit: 250}
