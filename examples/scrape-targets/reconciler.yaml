# yaml-language-server: $schema=../../schemas/reconciler.json
apiVersion: evenkeel.dev/v1alpha1
kind: Reconciler
metadata:
  name: scrape-targets
spec:
  inputs:
    - {id: services, apiVersion: v1, kind: Service, namespace: "*", selector: {}}
  vars:
    port: ${{ service.metadata.annotations['example.com/scrape-port'] }}
    target:
      targets:
        - ${{ service.metadata.name }}.${{ service.metadata.namespace }}.svc:${{ vars.port }}
      labels: ${{ service.metadata.labels | default({}) | pick('app', 'team') }}
  children:
    - id: targets
      object:
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: scrape-targets, namespace: default}
        data:
          $for: service in inputs.services
          $onError: Skip
          $do:
            $if: vars.port is defined
            $then:
              # The key comes from the name alone, so it is known, and kept, while the value fails.
              ${{ service.metadata.namespace }}.${{ service.metadata.name }}.json: >-
                ${{ [vars.target] | tojson if regex_match(vars.port, '^[1-9][0-9]{0,4}$') and vars.port | int < 65536
                else fail('`' ~ vars.port ~ '` is not a port') }}
  status:
    fields:
      targets: ${{ children.targets.data | default({}) | length }}
