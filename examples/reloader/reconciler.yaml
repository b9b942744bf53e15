# yaml-language-server: $schema=../../schemas/reconciler.json
apiVersion: evenkeel.dev/v1alpha1
kind: Reconciler
metadata:
  name: reloader
spec:
  parent:
    apiVersion: apps/v1
    kind: Deployment
    when: parent.metadata.annotations['example.com/reload'] == 'true'
  vars:
    # The ConfigMaps that envFrom, env, volumes and projected volumes name.
    used: >-
      ${{ parent.spec.template.spec
        | jsonpath("$..['configMapRef','configMapKeyRef','configMap'].name") | unique | sort }}
    contents:
      - $for: config in inputs.configs
        $do:
          - ${{ config.data | default({}) }}
          - ${{ config.binaryData | default({}) }}
    hash: ${{ vars.contents | sha256 }}
    firstSeen: ${{ parent.metadata.annotations['example.com/first-config'] | default(vars.hash) }}
    rolledBefore: ${{ parent.spec.template.metadata.annotations['example.com/config'] is defined }}
  inputs:
    - id: configs
      apiVersion: v1
      kind: ConfigMap
      forEach: vars.used
      name: ${{ item }}
  children:
    - id: stamp
      ownership: Patch
      object:
        apiVersion: apps/v1
        kind: Deployment
        metadata:
          name: ${{ parent.metadata.name }}
          annotations:
            example.com/first-config: ${{ vars.firstSeen }}
        spec:
          $if: vars.rolledBefore or vars.hash != vars.firstSeen
          $then:
            template:
              metadata:
                annotations:
                  example.com/config: ${{ vars.hash }}
