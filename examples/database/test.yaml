# yaml-language-server: $schema=../../schemas/test.json
apiVersion: evenkeel.dev/v1alpha1
kind: Test
metadata:
  name: life
spec:
  steps:
    - name: the migration waits for the server
      apply:
        - apiVersion: example.com/v1
          kind: Database
          metadata: {name: orders}
          spec: {version: "1.0", image: "postgres:failing"}
      expect:
        - {apiVersion: v1, kind: Secret, metadata: {name: orders}, $assert: self.data.password is defined}
        - &server {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: orders, deletionTimestamp: null}}
        - &volume {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: orders, deletionTimestamp: null}}
      expectAbsent:
        - &first {apiVersion: batch/v1, kind: Job, metadata: {name: orders-migrate-1-0}}
    - name: the password outlasts a restart and a change
      restart: true
      patch:
        - {apiVersion: example.com/v1, kind: Database, metadata: {name: orders}, spec: {image: "postgres:17"}}
      expect:
        - &password {apiVersion: v1, kind: Secret, metadata: {name: orders}, $assert: self.data == before.data}
        - {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: orders}, status: {observedGeneration: 2}}
    - name: the migration runs once the server is ready
      # A StatefulSet does not replace a pod that has never been ready.
      delete:
        - {apiVersion: v1, kind: Pod, metadata: {name: orders-0}}
      expect:
        - {<<: *first, status: {succeeded: 1}}
        - &ready
          apiVersion: example.com/v1
          kind: Database
          metadata: {name: orders}
          status: {conditions: [{type: Ready, status: "True"}]}
    - name: a new version gets a new migration
      patch:
        - {apiVersion: example.com/v1, kind: Database, metadata: {name: orders}, spec: {version: "1.1"}}
      expect:
        - {apiVersion: batch/v1, kind: Job, metadata: {name: orders-migrate-1-1}, status: {succeeded: 1}}
        - *ready
      expectAbsent: [*first]
    - name: its TTL removes it, and it does not run again
      patch:
        - {apiVersion: batch/v1, kind: Job, metadata: {name: orders-migrate-1-1}, spec: {ttlSecondsAfterFinished: 0}}
      expect: [*ready, *password]
      expectAbsent:
        - {apiVersion: batch/v1, kind: Job, metadata: {name: orders-migrate-1-1}}
    - name: deletion waits for the backup
      # The sandbox holds a pod with this tag.
      patch:
        - {apiVersion: example.com/v1, kind: Database, metadata: {name: orders}, spec: {image: "postgres:pending"}}
      delete:
        - &database {apiVersion: example.com/v1, kind: Database, metadata: {name: orders}}
      expect:
        - {apiVersion: batch/v1, kind: Job, metadata: {name: orders-backup}, status: {active: 1}}
        - *database
        - *server
    - name: after the backup, only the volume and the password are left
      patchStatus:
        - {apiVersion: v1, kind: Pod, metadata: {name: orders-backup-*}, status: {phase: Succeeded}}
      expect: [*volume, *password]
      expectAbsent:
        - *database
        - {apiVersion: batch/v1, kind: Job, metadata: {name: orders-backup}}
        - {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: orders}}
        - {apiVersion: v1, kind: Service, metadata: {name: orders}}
    - name: a Database of the same name takes them up again
      apply:
        - {<<: *database, spec: {version: "1.1"}}
      expect: [*ready, *volume, *password]
