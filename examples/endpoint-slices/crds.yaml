apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: endpoints.example.com
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Endpoint, plural: endpoints}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [address]
              properties:
                address: {type: string}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: slices.example.com
spec:
  group: example.com
  scope: Cluster
  names: {kind: Slice, plural: slices}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                namespace: {type: string}
                note: {type: string}
                endpoints:
                  type: array
                  maxItems: 100
                  items:
                    type: object
                    properties:
                      name: {type: string}
                      address: {type: string}
