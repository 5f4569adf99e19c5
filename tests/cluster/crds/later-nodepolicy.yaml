# NodePolicy as some other release might define it: any field is kept, and none is checked.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodepolicies.nodeward.dev
spec:
  group: nodeward.dev
  names: {kind: NodePolicy, plural: nodepolicies}
  scope: Cluster
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
