# yaml-language-server: $schema=../../schemas/reconciler.json
apiVersion: evenkeel.dev/v1alpha1
kind: Reconciler
metadata:
  name: service-per-pod
spec:
  parent:
    apiVersion: apps/v1
    kind: StatefulSet
  vars:
    port: ${{ parent.metadata.annotations['example.com/service-per-pod'] }}
    first: ${{ parent.spec.ordinals.start | default(0) }}
    pod: ${{ parent.metadata.name }}-${{ item }}
  children:
    - id: services
      forEach: range(vars.first, vars.first + parent.spec.replicas)
      when: vars.port is defined
      object:
        apiVersion: v1
        kind: Service
        metadata:
          name: ${{ vars.pod }}
        spec:
          selector:
            statefulset.kubernetes.io/pod-name: ${{ vars.pod }}
          ports:
            - port: ${{ vars.port | int }}
