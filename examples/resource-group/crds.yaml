apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: resourcegroups.example.com
spec:
  group: example.com
  scope: Namespaced
  names: {kind: ResourceGroup, plural: resourcegroups}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                resources:
                  type: array
                  default: []
                  items:
                    type: object
                    required: [kind, name]
                    properties:
                      group: {type: string, default: ""}
                      kind: {type: string}
                      namespace: {type: string, default: ""}
                      name: {type: string}
            status:
              type: object
              properties:
                observedGeneration: {type: integer}
                resourceStatuses:
                  type: array
                  items:
                    type: object
                    required: [kind, name]
                    properties:
                      group: {type: string, default: ""}
                      kind: {type: string}
                      namespace: {type: string, default: ""}
                      name: {type: string}
                      actuation: {type: string, description: Written by the applier.}
                      status: {type: string}
                      reconcile: {type: string}
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      lastTransitionTime: {type: string, format: date-time}
