# yaml-language-server: $schema=../../schemas/test.json
apiVersion: evenkeel.dev/v1alpha1
kind: Test
metadata:
  name: wrong-edits
spec:
  steps:
    - name: a canary and another Cache run
      apply:
        - {apiVersion: example.com/v1, kind: Cache, metadata: {name: canary, labels: {tier: canary}}, spec: {}}
        - {apiVersion: example.com/v1, kind: Cache, metadata: {name: shop}, spec: {}}
      expect:
        - &ready {apiVersion: example.com/v1, kind: Cache, metadata: {name: "*"}, status: {conditions: [{type: Ready, status: "True"}]}}
    - name: an image that never gets ready reaches only the canary
      edit:
        - patch: {vars: {image: "redis:failing"}}
      expect:
        - {apiVersion: apps/v1, kind: Deployment, metadata: {name: canary, generation: 2}}
        - &untouched {apiVersion: apps/v1, kind: Deployment, metadata: {name: shop, generation: 1}}
    - name: at the deadline it is taken back
      advance: 11m
      expect: [*ready, *untouched]
      expectDefinition: [{rollout: RolledBack, ready: false}]
    - name: a misspelt value would delete every claim, and deletes none
      edit:
        - restore: true
          patch: {children: {volume: {when: parent.spec.mode == 'persistant'}}}
      expectDefinition: [{brakeTripped: true}]
    - name: not even later
      advance: 1h
      expect:
        - {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: canary, deletionTimestamp: null}}
        - {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: shop, deletionTimestamp: null}}
      expectDefinition: [{brakeTripped: true}]
    - name: a revert ends it
      edit: [{restore: true}]
      expectDefinition: [{ready: true, brakeTripped: false}]
