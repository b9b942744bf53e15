# yaml-language-server: $schema=../../schemas/reconciler.json
apiVersion: evenkeel.dev/v1alpha1
kind: Reconciler
metadata:
  name: platform-report
spec:
  libraries: [platform]
  parent:
    apiVersion: platform.example.com/v1
    kind: Report
    crd:
      fields:
        image: string | required=true
        schedule: string | default="@yearly"
  children:
    - id: job
      object:
        apiVersion: batch/v1
        kind: CronJob
        metadata:
          name: ${{ parent.metadata.name }}
          labels:
            $use: platform.labels
            $with:
              app: ${{ parent.metadata.name }}
        spec:
          schedule: ${{ parent.spec.schedule }}
          jobTemplate:
            spec:
              template:
                spec:
                  restartPolicy: Never
                  containers:
                    - name: report
                      image: ${{ parent.spec.image }}
                      securityContext:
                        $use: platform.hardened
                        readOnlyRootFilesystem: true
