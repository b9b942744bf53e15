# yaml-language-server: $schema=../../schemas/reconciler.json
apiVersion: evenkeel.dev/v1alpha1
kind: Reconciler
metadata:
  name: database
spec:
  parent:
    apiVersion: example.com/v1
    kind: Database
    crd:
      fields:
        version: string | required=true description="The tag of the migrations image."
        image: string | default=postgres:17
        storage: string | default=1Gi
      columns:
        - {name: Version, type: string, jsonPath: .spec.version}
  brake: {maxDeletes: 10%, atLeast: 3}
  vars:
    name: ${{ parent.metadata.name }}
    labels:
      example.com/database: ${{ vars.name }}
    password:
      secretKeyRef: {name: "${{ vars.name }}", key: password}
    clientEnv:
      - {name: PGHOST, value: "${{ vars.name }}"}
      - {name: PGUSER, value: postgres}
      - {name: PGPASSWORD, valueFrom: "${{ vars.password }}"}
  children:
    - id: password
      ownership: CreateOnly
      # The data that is kept is of no use without its password.
      onDelete: Orphan
      object:
        apiVersion: v1
        kind: Secret
        metadata:
          name: ${{ vars.name }}
        stringData:
          password: ${{ random_string(32) }}
    - id: volume
      onDelete: Orphan
      object:
        apiVersion: v1
        kind: PersistentVolumeClaim
        metadata:
          name: ${{ vars.name }}
        spec:
          accessModes: [ReadWriteOnce]
          resources:
            requests:
              storage: ${{ parent.spec.storage }}
    - id: service
      object:
        apiVersion: v1
        kind: Service
        metadata:
          name: ${{ vars.name }}
        spec:
          clusterIP: None
          selector: ${{ vars.labels }}
          ports:
            - port: 5432
    - id: server
      # Not the volume: many storage classes bind a claim only once a pod uses it.
      dependsOn: [password]
      object:
        apiVersion: apps/v1
        kind: StatefulSet
        metadata:
          name: ${{ vars.name }}
        spec:
          serviceName: ${{ vars.name }}
          selector:
            matchLabels: ${{ vars.labels }}
          template:
            metadata:
              labels: ${{ vars.labels }}
            spec:
              containers:
                - name: postgres
                  image: ${{ parent.spec.image }}
                  env:
                    - {name: PGDATA, value: /volume/data}
                    - {name: POSTGRES_PASSWORD, valueFrom: "${{ vars.password }}"}
                  readinessProbe:
                    exec: {command: [pg_isready, -h, localhost]}
                  volumeMounts:
                    - {name: volume, mountPath: /volume}
              volumes: &volumes
                - name: volume
                  persistentVolumeClaim:
                    claimName: ${{ vars.name }}
    - id: migration
      ownership: Once
      dependsOn: [server, service]
      object:
        apiVersion: batch/v1
        kind: Job
        metadata:
          # Once means once for each name, so the name holds the version.
          name: ${{ dnsname(vars.name ~ '-migrate-' ~ parent.spec.version) }}
        spec:
          ttlSecondsAfterFinished: 600
          template:
            spec:
              restartPolicy: Never
              containers:
                - name: migrate
                  image: registry.example.com/migrations:${{ parent.spec.version }}
                  env: ${{ vars.clientEnv }}
  beforeDelete:
    - id: backup
      object:
        apiVersion: batch/v1
        kind: Job
        metadata:
          name: ${{ dnsname(vars.name ~ '-backup') }}
        spec:
          template:
            spec:
              restartPolicy: Never
              # A ReadWriteOnce volume is shared only on one node.
              affinity:
                podAffinity:
                  requiredDuringSchedulingIgnoredDuringExecution:
                    - topologyKey: kubernetes.io/hostname
                      labelSelector:
                        matchLabels: ${{ vars.labels }}
              containers:
                - name: backup
                  image: ${{ parent.spec.image }}
                  command: [pg_dumpall, --file, /volume/final.sql]
                  env: ${{ vars.clientEnv }}
                  volumeMounts:
                    - {name: volume, mountPath: /volume}
              volumes: *volumes
