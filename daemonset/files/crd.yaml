# Written by scripts/render-manifests.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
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
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: Reason
      type: string
    - jsonPath: .status.nodes.selected
      name: Selected
      type: integer
    - jsonPath: .status.nodes.current
      name: Current
      type: integer
    - jsonPath: .status.nodes.pending
      name: Pending
      type: integer
    - jsonPath: .status.nodes.problem
      name: Problem
      type: integer
    - jsonPath: .status.nodes.matched
      name: Matched
      priority: 1
      type: integer
    - jsonPath: .status.nodes.waiting
      name: Waiting
      priority: 1
      type: integer
    - jsonPath: .status.nodes.notReady
      name: Not-Ready
      priority: 1
      type: integer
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
        description: >-
          Labels, annotations, taints and extended resources that each selected node puts
          on itself, and takes off again when the policy no longer asks for them.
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
                - messageExpression: "'%s %s'.format([self.filter(k, !(!format.qualifiedName().validate(k.lowerAscii()).hasValue()))[0], \"is no valid key: a key is an optional lower-case DNS name and '/', then 1 to 63 letters, digits, '-', '_' or '.' that start and end with a letter or digit\"])"
                  rule: self.all(k, !format.qualifiedName().validate(k.lowerAscii()).hasValue())
                - messageExpression: "'%s %s'.format([self.filter(k, !(type(self[k]) == string))[0], \"has no value; write '' for an empty one\"])"
                  rule: self.all(k, type(self[k]) == string)
                - messageExpression: "'%s %s'.format([self.filter(k, !(!(k in ['nodeward.dev/ledger', 'nodeward.dev/state', 'nodeward.dev/paused'] || k.startsWith('owner.nodeward.dev/'))))[0], \"is a key that nodeward keeps for itself\"])"
                  rule: >-
                    self.all(k, !(k in ['nodeward.dev/ledger', 'nodeward.dev/state',
                    'nodeward.dev/paused'] || k.startsWith('owner.nodeward.dev/')))
                - message: a policy has at most 16 KiB of annotations, keys included
                  rule: self.map(k, size(k) + size(bytes(self[k]))).sum() <= 16384
              annotationsFrom:
                additionalProperties:
                  maxLength: 2048
                  nullable: true
                  type: string
                description: Annotations whose values are CEL expressions. They count towards the 16 KiB.
                maxProperties: 256
                type: object
                x-kubernetes-validations:
                - messageExpression: "'%s %s'.format([self.filter(k, !(!format.qualifiedName().validate(k.lowerAscii()).hasValue()))[0], \"is no valid key: a key is an optional lower-case DNS name and '/', then 1 to 63 letters, digits, '-', '_' or '.' that start and end with a letter or digit\"])"
                  rule: self.all(k, !format.qualifiedName().validate(k.lowerAscii()).hasValue())
                - messageExpression: "'%s %s'.format([self.filter(k, !(type(self[k]) == string))[0], \"has no value; write '' for an empty one\"])"
                  rule: self.all(k, type(self[k]) == string)
                - messageExpression: "'%s %s'.format([self.filter(k, !(!(k in ['nodeward.dev/ledger', 'nodeward.dev/state', 'nodeward.dev/paused'] || k.startsWith('owner.nodeward.dev/'))))[0], \"is a key that nodeward keeps for itself\"])"
                  rule: >-
                    self.all(k, !(k in ['nodeward.dev/ledger', 'nodeward.dev/state',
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
                      description: >-
                        A path on the host. It gives freeBytes, freePercent, freeInodesPercent and
                        readOnly of its file system.
                      maxLength: 512
                      pattern: ^/[^\x00-\x1f\x7f]*$
                      title: write the host's absolute path, like /run/reboot-required
                      type: string
                    http:
                      description: A URL on loopback to GET. It gives status, and ok if that is from 200 to 299.
                      maxLength: 512
                      pattern: >-
                        ^http://(localhost|\[::1\]|127(\.(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])){3})(:([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5]))?(/[-._~!$&'()*+,;=:@%/?A-Za-z0-9]*)?$
                      title: >-
                        write a URL like http://127.0.0.1:10248/healthz; the scheme is http, and the
                        host is 127.x.x.x, [::1] or localhost
                      type: string
                    interval:
                      description: The time between two runs, at least 1s. Absent means 15s.
                      maxLength: 25
                      pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,5}s)?([0-9]{1,5}ms)?$
                      title: an interval is from 1s to 24h, and is written like 15s or 5m
                      type: string
                      x-kubernetes-validations:
                      - message: an interval is from 1s to 24h, and is written like 15s or 5m
                        rule: duration(self) >= duration('1s') && duration(self) <= duration('24h')
                    tcp:
                      description: An address and a port on loopback. It gives ok if a connection is accepted.
                      maxLength: 512
                      pattern: >-
                        ^(localhost|\[::1\]|127(\.(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])){3}):([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5])$
                      title: write an address like 127.0.0.1:6379; the host is 127.x.x.x, [::1] or localhost
                      type: string
                    timeout:
                      description: How long a run may take, at least 100ms. Absent means 5s.
                      maxLength: 25
                      pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,5}s)?([0-9]{1,5}ms)?$
                      title: a timeout is from 100ms to 24h, and is written like 500ms or 5s
                      type: string
                      x-kubernetes-validations:
                      - message: a timeout is from 100ms to 24h, and is written like 500ms or 5s
                        rule: duration(self) >= duration('100ms') && duration(self) <= duration('24h')
                  type: object
                  x-kubernetes-validations:
                  - message: give exactly one of http, tcp, file and filesystem
                    rule: "(has(self.http) ? 1 : 0) + (has(self.tcp) ? 1 : 0) + (has(self.file) ? 1 : 0) + (has(self.filesystem) ? 1 : 0) == 1"
                description: >-
                  What each selected node checks on itself, by name. Expressions find the results
                  under checks. They need sources.policy.checks in the agent's configuration.
                maxProperties: 32
                type: object
                x-kubernetes-validations:
                - message: >-
                    a check's name starts with a letter, and has at most 63 letters, digits, '_'
                    and '-'
                  rule: self.all(k, k.matches('^[A-Za-z][-A-Za-z0-9_]{0,62}$'))
              clearAfter:
                description: How long when must have been false before the keys go. Absent means 30s.
                maxLength: 25
                pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,5}s)?([0-9]{1,5}ms)?$
                title: a time is from 0s to 24h, and is written like 90s, 5m or 1h30m
                type: string
                x-kubernetes-validations:
                - message: a time is from 0s to 24h, and is written like 90s, 5m or 1h30m
                  rule: duration(self) <= duration('24h')
              conditions:
                description: >-
                  Node conditions that are True while when is, and False while it is not. They
                  need nodeStatus in the agent's configuration.
                items:
                  properties:
                    messageFrom:
                      description: A CEL expression for the message while it is True.
                      maxLength: 2048
                      minLength: 1
                      type: string
                    reason:
                      description: The reason while it is True, as one word. Absent means WhenIsTrue.
                      maxLength: 63
                      pattern: ^[A-Za-z][A-Za-z0-9_]*$
                      title: a reason is one word of letters and digits, such as TooHot
                      type: string
                    type:
                      description: Such as GPUUnhealthy. Those of Kubernetes itself, such as Ready, are guarded.
                      maxLength: 317
                      type: string
                      x-kubernetes-validations:
                      - message: >-
                          a key is an optional lower-case DNS name and '/', then 1 to 63 letters, digits,
                          '-', '_' or '.' that start and end with a letter or digit
                        rule: "!format.qualifiedName().validate(self).hasValue()"
                      - message: nodeward keeps this key for itself
                        rule: "!(self in ['nodeward.dev/ledger', 'nodeward.dev/state', 'nodeward.dev/paused'] || self.startsWith('owner.nodeward.dev/'))"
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
                description: >-
                  What deleting the policy does to its keys. Remove takes them back. Orphan
                  leaves them, unowned.
                enum:
                - Remove
                - Orphan
                type: string
              dryRun:
                default: false
                description: >-
                  If true, the policy keeps what it has, changes nothing, and agents log what it
                  would do.
                type: boolean
              existing:
                default: Keep
                description: >-
                  What to do with a key that was there first. Keep leaves it, and reports a
                  different value. Replace overwrites it and puts it back afterwards. Adopt overwrites
                  it and removes it afterwards.
                enum:
                - Keep
                - Replace
                - Adopt
                type: string
              labelSets:
                description: Labels whose names are computed too. They count towards the policy's 256 keys.
                items:
                  properties:
                    from:
                      description: >-
                        A CEL expression that gives a list of names, each a label with the value true,
                        or a map of names to values.
                      maxLength: 2048
                      type: string
                    prefix:
                      description: "What each label's key starts with: a DNS name, a slash, and perhaps more."
                      maxLength: 316
                      pattern: >-
                        ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/([A-Za-z0-9][-A-Za-z0-9_.]{0,61})?$
                      title: >-
                        a prefix is a lower-case DNS name, a '/' and perhaps the start of a name, such
                        as example.com/ or example.com/cpu-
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
                  title: >-
                    a value is empty, or up to 63 letters, digits, '-', '_' or '.' that start and
                    end with a letter or digit
                  type: string
                description: Labels to set.
                maxProperties: 256
                type: object
                x-kubernetes-validations:
                - messageExpression: "'%s %s'.format([self.filter(k, !(!format.qualifiedName().validate(k).hasValue()))[0], \"is no valid key: a key is an optional lower-case DNS name and '/', then 1 to 63 letters, digits, '-', '_' or '.' that start and end with a letter or digit\"])"
                  rule: self.all(k, !format.qualifiedName().validate(k).hasValue())
                - messageExpression: "'%s %s'.format([self.filter(k, !(type(self[k]) == string))[0], \"has no value; write '' for an empty one\"])"
                  rule: self.all(k, type(self[k]) == string)
                - messageExpression: "'%s %s'.format([self.filter(k, !(!(k in ['nodeward.dev/ledger', 'nodeward.dev/state', 'nodeward.dev/paused'] || k.startsWith('owner.nodeward.dev/'))))[0], \"is a key that nodeward keeps for itself\"])"
                  rule: >-
                    self.all(k, !(k in ['nodeward.dev/ledger', 'nodeward.dev/state',
                    'nodeward.dev/paused'] || k.startsWith('owner.nodeward.dev/')))
              labelsFrom:
                additionalProperties:
                  maxLength: 2048
                  nullable: true
                  type: string
                description: >-
                  Labels whose values are CEL expressions. One that gives an empty optional is
                  left out.
                maxProperties: 256
                type: object
                x-kubernetes-validations:
                - messageExpression: "'%s %s'.format([self.filter(k, !(!format.qualifiedName().validate(k).hasValue()))[0], \"is no valid key: a key is an optional lower-case DNS name and '/', then 1 to 63 letters, digits, '-', '_' or '.' that start and end with a letter or digit\"])"
                  rule: self.all(k, !format.qualifiedName().validate(k).hasValue())
                - messageExpression: "'%s %s'.format([self.filter(k, !(type(self[k]) == string))[0], \"has no value; write '' for an empty one\"])"
                  rule: self.all(k, type(self[k]) == string)
                - messageExpression: "'%s %s'.format([self.filter(k, !(!(k in ['nodeward.dev/ledger', 'nodeward.dev/state', 'nodeward.dev/paused'] || k.startsWith('owner.nodeward.dev/'))))[0], \"is a key that nodeward keeps for itself\"])"
                  rule: >-
                    self.all(k, !(k in ['nodeward.dev/ledger', 'nodeward.dev/state',
                    'nodeward.dev/paused'] || k.startsWith('owner.nodeward.dev/')))
              limit:
                description: >-
                  Bounds how many nodes have the policy's keys at once. Adding or lowering it
                  takes no key away.
                properties:
                  nodes:
                    description: The most nodes. With 0, no further node gets the keys.
                    format: int32
                    maximum: 10000.0
                    minimum: 0.0
                    type: integer
                  per:
                    description: >-
                      A label's key. The limit then holds for each of its values, and once for the
                      nodes without it.
                    maxLength: 317
                    type: string
                    x-kubernetes-validations:
                    - message: >-
                        a key is an optional lower-case DNS name and '/', then 1 to 63 letters, digits,
                        '-', '_' or '.' that start and end with a letter or digit
                      rule: "!format.qualifiedName().validate(self).hasValue()"
                    - message: nodeward keeps this key for itself
                      rule: "!(self in ['nodeward.dev/ledger', 'nodeward.dev/state', 'nodeward.dev/paused'] || self.startsWith('owner.nodeward.dev/'))"
                required:
                - nodes
                type: object
              nodeSelector:
                description: Selects nodes by label. It must not be empty. Give either this or allNodes.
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
                          - message: >-
                              a key is an optional lower-case DNS name and '/', then 1 to 63 letters, digits,
                              '-', '_' or '.' that start and end with a letter or digit
                            rule: "!format.qualifiedName().validate(self).hasValue()"
                          - message: nodeward keeps this key for itself
                            rule: "!(self in ['nodeward.dev/ledger', 'nodeward.dev/state', 'nodeward.dev/paused'] || self.startsWith('owner.nodeward.dev/'))"
                        operator:
                          description: >-
                            How the label relates to the values. NotIn also selects nodes that lack the
                            label.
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
                            title: >-
                              a value is empty, or up to 63 letters, digits, '-', '_' or '.' that start and
                              end with a letter or digit
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: "(self.operator in ['In', 'NotIn']) == ((has(self.values) ? size(self.values) : 0) > 0)"
                    maxItems: 64
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      maxLength: 63
                      nullable: true
                      pattern: ^(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?$
                      title: >-
                        a value is empty, or up to 63 letters, digits, '-', '_' or '.' that start and
                        end with a letter or digit
                      type: string
                    description: Labels that a node must have, with exactly these values.
                    maxProperties: 64
                    type: object
                    x-kubernetes-validations:
                    - messageExpression: "'%s %s'.format([self.filter(k, !(!format.qualifiedName().validate(k).hasValue()))[0], \"is no valid key: a key is an optional lower-case DNS name and '/', then 1 to 63 letters, digits, '-', '_' or '.' that start and end with a letter or digit\"])"
                      rule: self.all(k, !format.qualifiedName().validate(k).hasValue())
                    - messageExpression: "'%s %s'.format([self.filter(k, !(type(self[k]) == string))[0], \"has no value; write '' for an empty one\"])"
                      rule: self.all(k, type(self[k]) == string)
                    - messageExpression: "'%s %s'.format([self.filter(k, !(!(k in ['nodeward.dev/ledger', 'nodeward.dev/state', 'nodeward.dev/paused'] || k.startsWith('owner.nodeward.dev/'))))[0], \"is a key that nodeward keeps for itself\"])"
                      rule: >-
                        self.all(k, !(k in ['nodeward.dev/ledger', 'nodeward.dev/state',
                        'nodeward.dev/paused'] || k.startsWith('owner.nodeward.dev/')))
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-validations:
                - message: "the selector is empty; check its spelling, or use allNodes: true to select every node"
                  rule: "(has(self.matchLabels) ? size(self.matchLabels) : 0) + (has(self.matchExpressions) ? size(self.matchExpressions) : 0) > 0"
              percent:
                description: >-
                  A stable share of the selected nodes, for a canary. Raising it only adds nodes.
                  Absent means 100.
                format: int32
                maximum: 100.0
                minimum: 0.0
                type: integer
              priority:
                default: 0
                description: >-
                  Of two owners that disagree on a key, the higher priority wins, then the older,
                  then the first by name.
                format: int32
                maximum: 2147483647.0
                minimum: -2147483648.0
                type: integer
              remove:
                description: Keys to keep off the node, whoever wrote them. They are never put back.
                properties:
                  annotations:
                    description: The keys of annotations to remove.
                    items:
                      maxLength: 317
                      type: string
                      x-kubernetes-validations:
                      - message: >-
                          a key is an optional lower-case DNS name and '/', then 1 to 63 letters, digits,
                          '-', '_' or '.' that start and end with a letter or digit
                        rule: "!format.qualifiedName().validate(self.lowerAscii()).hasValue()"
                      - message: nodeward keeps this key for itself
                        rule: "!(self in ['nodeward.dev/ledger', 'nodeward.dev/state', 'nodeward.dev/paused'] || self.startsWith('owner.nodeward.dev/'))"
                    maxItems: 256
                    type: array
                    x-kubernetes-list-type: set
                  labels:
                    description: The keys of labels to remove.
                    items:
                      maxLength: 317
                      type: string
                      x-kubernetes-validations:
                      - message: >-
                          a key is an optional lower-case DNS name and '/', then 1 to 63 letters, digits,
                          '-', '_' or '.' that start and end with a letter or digit
                        rule: "!format.qualifiedName().validate(self).hasValue()"
                      - message: nodeward keeps this key for itself
                        rule: "!(self in ['nodeward.dev/ledger', 'nodeward.dev/state', 'nodeward.dev/paused'] || self.startsWith('owner.nodeward.dev/'))"
                    maxItems: 256
                    type: array
                    x-kubernetes-list-type: set
                  taints:
                    description: Taints to remove.
                    items:
                      properties:
                        effect:
                          description: What the taint does to pods that do not tolerate it.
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
                          - message: >-
                              a key is an optional lower-case DNS name and '/', then 1 to 63 letters, digits,
                              '-', '_' or '.' that start and end with a letter or digit
                            rule: "!format.qualifiedName().validate(self).hasValue()"
                          - message: nodeward keeps this key for itself
                            rule: "!(self in ['nodeward.dev/ledger', 'nodeward.dev/state', 'nodeward.dev/paused'] || self.startsWith('owner.nodeward.dev/'))"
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
                  minimum: 0.0
                  nullable: true
                  pattern: ^[0-9]+((\.[0-9]+)?([kMGTP]|[KMGTP]i))?$
                  title: an amount is a whole number that is not negative, such as 2 or 16Gi
                  x-kubernetes-int-or-string: true
                description: >-
                  Extended resources to put in the node's capacity. They need nodeStatus in the
                  agent's configuration.
                maxProperties: 256
                type: object
                x-kubernetes-validations:
                - messageExpression: "'%s %s'.format([self.filter(k, !(k.contains('/') && !k.startsWith('requests.') && !format.qualifiedName().validate('requests.' + k).hasValue()))[0], \"is no valid key: a resource's name is a lower-case DNS name that does not start with 'requests.', a '/', then 1 to 63 letters, digits, '-', '_' or '.' that start and end with a letter or digit\"])"
                  rule: >-
                    self.all(k, k.contains('/') && !k.startsWith('requests.') &&
                    !format.qualifiedName().validate('requests.' + k).hasValue())
                - messageExpression: "'%s %s'.format([self.filter(k, !(type(self[k]) != null_type))[0], \"has no value\"])"
                  rule: self.all(k, type(self[k]) != null_type)
                - messageExpression: "'%s %s'.format([self.filter(k, !(!(k in ['nodeward.dev/ledger', 'nodeward.dev/state', 'nodeward.dev/paused'] || k.startsWith('owner.nodeward.dev/'))))[0], \"is a key that nodeward keeps for itself\"])"
                  rule: >-
                    self.all(k, !(k in ['nodeward.dev/ledger', 'nodeward.dev/state',
                    'nodeward.dev/paused'] || k.startsWith('owner.nodeward.dev/')))
              resourcesFrom:
                additionalProperties:
                  maxLength: 2048
                  nullable: true
                  type: string
                description: >-
                  Extended resources whose amounts are CEL expressions. One that gives an empty
                  optional is left out.
                maxProperties: 256
                type: object
                x-kubernetes-validations:
                - messageExpression: "'%s %s'.format([self.filter(k, !(k.contains('/') && !k.startsWith('requests.') && !format.qualifiedName().validate('requests.' + k).hasValue()))[0], \"is no valid key: a resource's name is a lower-case DNS name that does not start with 'requests.', a '/', then 1 to 63 letters, digits, '-', '_' or '.' that start and end with a letter or digit\"])"
                  rule: >-
                    self.all(k, k.contains('/') && !k.startsWith('requests.') &&
                    !format.qualifiedName().validate('requests.' + k).hasValue())
                - messageExpression: "'%s %s'.format([self.filter(k, !(type(self[k]) != null_type))[0], \"has no value\"])"
                  rule: self.all(k, type(self[k]) != null_type)
                - messageExpression: "'%s %s'.format([self.filter(k, !(!(k in ['nodeward.dev/ledger', 'nodeward.dev/state', 'nodeward.dev/paused'] || k.startsWith('owner.nodeward.dev/'))))[0], \"is a key that nodeward keeps for itself\"])"
                  rule: >-
                    self.all(k, !(k in ['nodeward.dev/ledger', 'nodeward.dev/state',
                    'nodeward.dev/paused'] || k.startsWith('owner.nodeward.dev/')))
              rollout:
                description: Paces a creation or an edit. A node that waits keeps the keys that it has.
                properties:
                  atOnce:
                    description: How many nodes follow at a time. 0 pauses. Absent means all.
                    format: int32
                    maximum: 10000.0
                    minimum: 0.0
                    type: integer
                  healthy:
                    description: >-
                      A CEL expression like when. A node makes way for the next once it has been true
                      for soak.
                    maxLength: 2048
                    type: string
                  percent:
                    description: The share of the nodes that may follow. 0 pauses. Absent means 100.
                    format: int32
                    maximum: 100.0
                    minimum: 0.0
                    type: integer
                  soak:
                    description: How long a node that has followed must be healthy. Absent means 0s.
                    maxLength: 25
                    pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,5}s)?([0-9]{1,5}ms)?$
                    title: a time is from 0s to 24h, and is written like 90s, 5m or 1h30m
                    type: string
                    x-kubernetes-validations:
                    - message: a time is from 0s to 24h, and is written like 90s, 5m or 1h30m
                      rule: duration(self) <= duration('24h')
                type: object
                x-kubernetes-validations:
                - message: a rollout needs percent or atOnce; check their spelling
                  rule: has(self.percent) || has(self.atOnce)
                - message: healthy and soak need atOnce, or no node would wait for them
                  rule: has(self.atOnce) || !has(self.healthy) && !has(self.soak)
              setAfter:
                description: How long when must have been true before the keys are set. Absent means 0s.
                maxLength: 25
                pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,5}s)?([0-9]{1,5}ms)?$
                title: a time is from 0s to 24h, and is written like 90s, 5m or 1h30m
                type: string
                x-kubernetes-validations:
                - message: a time is from 0s to 24h, and is written like 90s, 5m or 1h30m
                  rule: duration(self) <= duration('24h')
              spread:
                description: >-
                  A creation, an edit or a deletion reaches the nodes evenly over this time.
                  Absent means 0s.
                maxLength: 25
                pattern: ^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,5}s)?([0-9]{1,5}ms)?$
                title: a time is from 0s to 24h, and is written like 90s, 5m or 1h30m
                type: string
                x-kubernetes-validations:
                - message: a time is from 0s to 24h, and is written like 90s, 5m or 1h30m
                  rule: duration(self) <= duration('24h')
              startupTaints:
                description: >-
                  Taints that the kubelet registers, lifted in the write that completes this
                  policy's keys.
                items:
                  properties:
                    continuous:
                      description: If true, the taint is put back while when is false.
                      type: boolean
                    effect:
                      description: What the taint does to pods that do not tolerate it.
                      enum:
                      - NoSchedule
                      - PreferNoSchedule
                      - NoExecute
                      type: string
                    everyBoot:
                      description: If true, the taint is put back once after each reboot, until when is true.
                      type: boolean
                    key:
                      description: The taint's key. It is lifted whatever its value.
                      maxLength: 317
                      type: string
                      x-kubernetes-validations:
                      - message: >-
                          a key is an optional lower-case DNS name and '/', then 1 to 63 letters, digits,
                          '-', '_' or '.' that start and end with a letter or digit
                        rule: "!format.qualifiedName().validate(self).hasValue()"
                      - message: nodeward keeps this key for itself
                        rule: "!(self in ['nodeward.dev/ledger', 'nodeward.dev/state', 'nodeward.dev/paused'] || self.startsWith('owner.nodeward.dev/'))"
                    value:
                      description: >-
                        The value with which the taint is put back. Absent means the value that the
                        node had.
                      maxLength: 63
                      pattern: ^(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?$
                      title: >-
                        a value is empty, or up to 63 letters, digits, '-', '_' or '.' that start and
                        end with a letter or digit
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
                description: >-
                  Taints to set. NoExecute needs guard.allowNoExecute in the agent's
                  configuration.
                items:
                  properties:
                    effect:
                      description: What the taint does to pods that do not tolerate it.
                      enum:
                      - NoSchedule
                      - PreferNoSchedule
                      - NoExecute
                      type: string
                    key:
                      description: The taint's key. With the effect, it is the taint's identity.
                      maxLength: 317
                      type: string
                      x-kubernetes-validations:
                      - message: >-
                          a key is an optional lower-case DNS name and '/', then 1 to 63 letters, digits,
                          '-', '_' or '.' that start and end with a letter or digit
                        rule: "!format.qualifiedName().validate(self).hasValue()"
                      - message: nodeward keeps this key for itself
                        rule: "!(self in ['nodeward.dev/ledger', 'nodeward.dev/state', 'nodeward.dev/paused'] || self.startsWith('owner.nodeward.dev/'))"
                    value:
                      description: The taint's value, if it has one.
                      maxLength: 63
                      pattern: ^(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?$
                      title: >-
                        a value is empty, or up to 63 letters, digits, '-', '_' or '.' that start and
                        end with a letter or digit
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
                description: >-
                  A CEL expression over node, conditions, readyDaemonSets, csiDrivers, metrics,
                  series, checks and host. A selected node has the keys only while it is true.
                maxLength: 2048
                type: string
            type: object
            x-kubernetes-validations:
            - message: "give exactly one of nodeSelector and allNodes: true"
              rule: has(self.nodeSelector) != (has(self.allNodes) && self.allNodes)
            - message: a policy has at most 256 keys
              rule: "(has(self.labels) ? size(self.labels) : 0) + (has(self.labelsFrom) ? size(self.labelsFrom) : 0) + (has(self.annotations) ? size(self.annotations) : 0) + (has(self.annotationsFrom) ? size(self.annotationsFrom) : 0) + (has(self.resources) ? size(self.resources) : 0) + (has(self.resourcesFrom) ? size(self.resourcesFrom) : 0) + (has(self.conditions) ? size(self.conditions) : 0) + (has(self.taints) ? size(self.taints) : 0) + (has(self.startupTaints) ? size(self.startupTaints) : 0) + (has(self.remove) && has(self.remove.labels) ? size(self.remove.labels) : 0) + (has(self.remove) && has(self.remove.annotations) ? size(self.remove.annotations) : 0) + (has(self.remove) && has(self.remove.taints) ? size(self.remove.taints) : 0) <= 256"
            - message: a limit would leave the other nodes' startupTaints on for ever
              rule: "!(has(self.limit) && (has(self.startupTaints) ? size(self.startupTaints) : 0) > 0)"
            - message: a percent below 100 would leave the other nodes' startupTaints on for ever
              rule: "!(has(self.percent) && self.percent < 100 && (has(self.startupTaints) ? size(self.startupTaints) : 0) > 0)"
            - message: a key is in both labels and labelsFrom
              rule: "!(has(self.labels) && has(self.labelsFrom) && self.labelsFrom.exists(k, k in self.labels))"
            - message: a key is in both labels and remove.labels
              rule: "!(has(self.labels) && has(self.remove) && has(self.remove.labels) && self.remove.labels.exists(k, k in self.labels))"
            - message: a key is in both labelsFrom and remove.labels
              rule: "!(has(self.labelsFrom) && has(self.remove) && has(self.remove.labels) && self.remove.labels.exists(k, k in self.labelsFrom))"
            - message: a key is in both annotations and annotationsFrom
              rule: "!(has(self.annotations) && has(self.annotationsFrom) && self.annotationsFrom.exists(k, k in self.annotations))"
            - message: a key is in both annotations and remove.annotations
              rule: "!(has(self.annotations) && has(self.remove) && has(self.remove.annotations) && self.remove.annotations.exists(k, k in self.annotations))"
            - message: a key is in both annotationsFrom and remove.annotations
              rule: "!(has(self.annotationsFrom) && has(self.remove) && has(self.remove.annotations) && self.remove.annotations.exists(k, k in self.annotationsFrom))"
            - message: a key is in both resources and resourcesFrom
              rule: "!(has(self.resources) && has(self.resourcesFrom) && self.resourcesFrom.exists(k, k in self.resources))"
            - message: a key is in both taints and remove.taints
              rule: "!(has(self.taints) && has(self.remove) && has(self.remove.taints) && self.taints.exists(a, self.remove.taints.exists(b, a.key == b.key && a.effect == b.effect)))"
            - message: a key is in both taints and startupTaints
              rule: "!(has(self.taints) && has(self.startupTaints) && self.taints.exists(a, self.startupTaints.exists(b, a.key == b.key && a.effect == b.effect)))"
            - message: a key is in both startupTaints and remove.taints
              rule: "!(has(self.startupTaints) && has(self.remove) && has(self.remove.taints) && self.startupTaints.exists(a, self.remove.taints.exists(b, a.key == b.key && a.effect == b.effect)))"
          status:
            description: >-
              How far the nodes have followed the policy. Only `nodeward status --publish`
              writes it.
            nullable: true
            properties:
              conditions:
                description: Ready, Reconciling and Stalled. One of them is True.
                items:
                  properties:
                    lastTransitionTime:
                      description: Since when it has had this status for this generation.
                      format: date-time
                      type: string
                    message:
                      description: The cause, and a few of the nodes.
                      type: string
                    observedGeneration:
                      description: The generation that it describes.
                      format: int64
                      type: integer
                    reason:
                      description: The cause, as one word.
                      type: string
                    status:
                      description: True or False.
                      type: string
                    type:
                      description: Ready, Reconciling or Stalled.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - observedGeneration
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              nodes:
                description: Numbers of nodes.
                properties:
                  current:
                    description: Those that have what it wants.
                    format: int64
                    type: integer
                  limited:
                    description: Those that a limit keeps waiting.
                    format: int64
                    type: integer
                  matched:
                    description: The selected ones on which its when, if it has one, is true.
                    format: int64
                    type: integer
                  notReady:
                    description: Those that are NotReady. They are counted in their states too.
                    format: int64
                    type: integer
                  pending:
                    description: Those that have yet to follow a change.
                    format: int64
                    type: integer
                  problem:
                    description: Those on which it has a problem.
                    format: int64
                    type: integer
                  selected:
                    description: Those that the policy selects.
                    format: int64
                    type: integer
                  waiting:
                    description: Those that still have one of its start-up taints.
                    format: int64
                    type: integer
                required:
                - current
                - limited
                - matched
                - notReady
                - pending
                - problem
                - selected
                - waiting
                type: object
              observedGeneration:
                description: The generation that the rest describes.
                format: int64
                type: integer
            type: object
        required:
        - spec
        title: NodePolicy
        type: object
    served: true
    storage: true
    subresources:
      status: {}
