# yaml-language-server: $schema=../../schemas/test.json
apiVersion: evenkeel.dev/v1alpha1
kind: Test
metadata:
  name: packs
spec:
  steps:
    - name: a namespace's endpoints are packed
      apply:
        - {apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {example.com/slices: enabled}}}
        - {apiVersion: example.com/v1, kind: Endpoint, metadata: {name: a, namespace: shop}, spec: {address: 192.0.2.1}}
        - {apiVersion: example.com/v1, kind: Endpoint, metadata: {name: b, namespace: shop}, spec: {address: 192.0.2.2}}
      expect:
        - {apiVersion: example.com/v1, kind: Slice, metadata: {name: shop-p}, spec: {endpoints: [{name: a}, {name: b}]}}
    - name: a foreign edit is put back, and a foreign field stays
      patch:
        - {apiVersion: example.com/v1, kind: Slice, metadata: {name: shop-p}, spec: {endpoints: [], note: mine}}
      expect:
        - apiVersion: example.com/v1
          kind: Slice
          metadata: {name: shop-p}
          spec: {endpoints: [{name: a}, {name: b}], note: mine}
    - name: an empty slice goes
      delete:
        - {apiVersion: example.com/v1, kind: Endpoint, metadata: {name: a, namespace: shop}}
        - {apiVersion: example.com/v1, kind: Endpoint, metadata: {name: b, namespace: shop}}
      expectAbsent:
        - {apiVersion: example.com/v1, kind: Slice, metadata: {name: shop-p}}
