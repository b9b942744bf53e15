# yaml-language-server: $schema=../../schemas/test.json
apiVersion: evenkeel.dev/v1alpha1
kind: Test
metadata:
  name: life
spec:
  steps:
    - name: the second Pod waits for the first
      apply:
        - {apiVersion: example.com/v1, kind: PodSet, metadata: {name: queue}, spec: {image: "nats:pending", replicas: 3}}
      expect:
        - {apiVersion: v1, kind: Pod, metadata: {name: queue-0}}
        - {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data-queue-2}}
      expectAbsent:
        - {apiVersion: v1, kind: Pod, metadata: {name: queue-1}}
    - name: a fix replaces the stuck Pod, and the others follow
      patch:
        - {apiVersion: example.com/v1, kind: PodSet, metadata: {name: queue}, spec: {image: "nats:1"}}
      expect:
        - {apiVersion: example.com/v1, kind: PodSet, metadata: {name: queue}, status: {readyReplicas: 3}}
    - name: a bad image reaches only the first
      patch:
        - {apiVersion: example.com/v1, kind: PodSet, metadata: {name: queue}, spec: {image: "nats:failing"}}
      expect:
        - {apiVersion: v1, kind: Pod, metadata: {name: queue-0}, spec: {containers: [{image: "nats:failing"}]}}
        - {apiVersion: v1, kind: Pod, metadata: {name: queue-1}, $assert: self.metadata.uid == before.metadata.uid}
        - {apiVersion: example.com/v1, kind: PodSet, metadata: {name: queue}, status: {readyReplicas: 2}}
    - name: a good one reaches all, and they keep their claims
      patch:
        - {apiVersion: example.com/v1, kind: PodSet, metadata: {name: queue}, spec: {image: "nats:2"}}
      expect:
        - {apiVersion: v1, kind: Pod, metadata: {name: queue-2}, spec: {containers: [{image: "nats:2"}]}}
        - {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data-queue-2}, $assert: self.metadata.uid == before.metadata.uid}
        - {apiVersion: example.com/v1, kind: PodSet, metadata: {name: queue}, status: {conditions: [{type: Ready, status: "True"}]}}
    - name: scaling down takes the last Pod first, and waits for it
      patch:
        - {apiVersion: v1, kind: Pod, metadata: {name: queue-2, finalizers: [example.com/slow]}}
        - {apiVersion: example.com/v1, kind: PodSet, metadata: {name: queue}, spec: {replicas: 1}}
      expect:
        - {apiVersion: v1, kind: Pod, metadata: {name: queue-2}, $assert: self.metadata.deletionTimestamp is defined}
        - {apiVersion: v1, kind: Pod, metadata: {name: queue-1, deletionTimestamp: null}}
    - name: the claims outlive the set
      patch:
        - {apiVersion: v1, kind: Pod, metadata: {name: queue-2, finalizers: null}}
      delete:
        - {apiVersion: example.com/v1, kind: PodSet, metadata: {name: queue}}
      expect:
        - {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data-queue-2, deletionTimestamp: null}}
      expectAbsent:
        - {apiVersion: v1, kind: Pod, metadata: {name: "queue-*"}}
        - {apiVersion: example.com/v1, kind: PodSet, metadata: {name: queue}}
