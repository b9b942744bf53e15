# yaml-language-server: $schema=../../schemas/reconciler.json
apiVersion: evenkeel.dev/v1alpha1
kind: Reconciler
metadata:
  name: platform-site
spec:
  libraries: [platform]
  files:
    page: {path: page.html}
  parent:
    apiVersion: platform.example.com/v1
    kind: Site
    crd:
      fields:
        tier: string | default=basic enum="basic,premium"
  # An edit of the library or of the page comes this way too.
  rollout:
    steps:
      - selector: {matchLabels: {stage: canary}}
      - approve: true
    soak: 5m
  children:
    - id: page
      object:
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: ${{ parent.metadata.name }}
          labels:
            $use: platform.labels
            $with:
              app: ${{ parent.metadata.name }}
              tier: ${{ parent.spec.tier }}
            example.com/role: content
        data:
          index.html: ${{ files.page }}
    - $use: platform.workload
      dependsOn: [page]
      $with:
        name: ${{ parent.metadata.name }}
        image: registry.example.com/static:1
        tier: ${{ parent.spec.tier }}
        port: 8080
        config: ${{ parent.metadata.name }}
