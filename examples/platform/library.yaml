# yaml-language-server: $schema=../../schemas/library.json
apiVersion: evenkeel.dev/v1alpha1
kind: Library
metadata:
  name: platform
spec:
  templates:
    labels:
      params:
        app: string | required=true
        tier: string | default=basic enum="basic,premium"
      template:
        app.kubernetes.io/name: ${{ params.app }}
        example.com/tier: ${{ params.tier }}
    hardened:
      template:
        runAsNonRoot: true
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
  groups:
    # A Deployment with an account of its own, and a Service if it has a port.
    workload:
      params:
        name: string | required=true
        image: string | required=true
        tier: string
        replicas: integer | default=1 minimum=0
        port: integer | minimum=1 maximum=65535
        config: string | description="A ConfigMap to mount at /config"
      children:
        - id: account
          object:
            apiVersion: v1
            kind: ServiceAccount
            metadata:
              name: ${{ params.name }}
            automountServiceAccountToken: false
        - id: deployment
          dependsOn: [account]
          object:
            apiVersion: apps/v1
            kind: Deployment
            metadata:
              name: ${{ params.name }}
            spec:
              replicas: ${{ params.replicas }}
              selector:
                matchLabels:
                  app.kubernetes.io/name: ${{ params.name }}
              template:
                metadata:
                  labels:
                    $use: platform.labels
                    $with:
                      app: ${{ params.name }}
                      tier: ${{ params.tier | default(none) }}
                spec:
                  serviceAccountName: ${{ children.account.metadata.name }}
                  containers:
                    - name: app
                      image: ${{ params.image }}
                      securityContext: {$use: platform.hardened}
                      volumeMounts:
                        $if: params.config is defined
                        $then: [{name: config, mountPath: /config}]
                  volumes:
                    $if: params.config is defined
                    $then:
                      - name: config
                        configMap:
                          name: ${{ params.config }}
        - id: service
          when: params.port is defined
          object:
            apiVersion: v1
            kind: Service
            metadata:
              name: ${{ params.name }}
            spec:
              selector:
                app.kubernetes.io/name: ${{ params.name }}
              ports:
                - port: ${{ params.port }}
