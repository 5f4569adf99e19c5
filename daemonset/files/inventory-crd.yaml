# Written by scripts/render-manifests.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodeinventories.nodeward.dev
spec:
  group: nodeward.dev
  names:
    kind: NodeInventory
    plural: nodeinventories
    singular: nodeinventory
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.agent.version
      name: Agent
      type: string
    - jsonPath: .spec.host.os.prettyName
      name: OS
      type: string
    - jsonPath: .spec.host.kernel.release
      name: Kernel
      type: string
    - jsonPath: .spec.host.dmi.productName
      name: Product
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          What one node's agent reports of its host and of itself. Only nodeward's
          commands read it.
        properties:
          spec:
            properties:
              agent:
                description: The agent's version, and its settings guard and sources.
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-preserve-unknown-fields: true
              host:
                description: The host's facts, as a policy finds them under host. What is missing is unknown.
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-preserve-unknown-fields: true
              incomplete:
                description: The parts of host that the agent could not read in full.
                items:
                  type: string
                type: array
              unreadable:
                description: The parts of host that the agent could not read at all.
                items:
                  type: string
                type: array
            type: object
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        type: object
    served: true
    storage: true
