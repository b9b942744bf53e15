# yaml-language-server: $schema=../../schemas/reconciler.json
apiVersion: evenkeel.dev/v1alpha1
kind: Reconciler
metadata:
  name: blue-green
spec:
  parent:
    apiVersion: example.com/v1
    kind: BlueGreen
    crd:
      fields:
        image: string | required=true
        replicas: integer | default=2 minimum=1
      columns:
        - {name: Active, type: string, jsonPath: .status.active}
  vars:
    # The live Deployments and their images, by colour.
    live:
      $for: deployment in children.deployments
      $do:
        ${{ deployment.spec.selector.matchLabels.colour }}:
          image: ${{ deployment.spec.template.spec.containers[0].image }}
          ready: ${{ kstatus(deployment).status == 'Current' and deployment.spec.replicas == parent.spec.replicas }}
    # The colour that gets the traffic. The status remembers it if the Service is lost.
    active: ${{ children.service.spec.selector.colour | default(parent.status.active) | default('blue') }}
    idle: ${{ 'green' if vars.active == 'blue' else 'blue' }}
    # The colour that is to run the image of the spec.
    target: ${{ vars.active if vars.live[vars.active].image | default(parent.spec.image) == parent.spec.image else vars.idle }}
    targetReady: ${{ vars.target in vars.live and vars.live[vars.target].image == parent.spec.image and vars.live[vars.target].ready }}
    labels:
      app: ${{ parent.metadata.name }}
      colour: ${{ item }}
  children:
    - id: deployments
      forEach: [blue, green]
      when: item == vars.target or item in vars.live
      object:
        apiVersion: apps/v1
        kind: Deployment
        metadata:
          name: ${{ parent.metadata.name }}-${{ item }}
        spec:
          replicas: ${{ parent.spec.replicas if item in [vars.active, vars.target] else 0 }}
          selector:
            matchLabels: ${{ vars.labels }}
          template:
            metadata:
              labels: ${{ vars.labels }}
            spec:
              containers:
                - name: app
                  image: ${{ parent.spec.image if item == vars.target else vars.live[item].image }}
                  readinessProbe:
                    tcpSocket: {port: 80}
    - id: service
      object:
        apiVersion: v1
        kind: Service
        metadata:
          name: ${{ parent.metadata.name }}
        spec:
          selector:
            app: ${{ parent.metadata.name }}
            colour: ${{ vars.target if vars.targetReady else vars.active }}
          ports:
            - port: 80
  status:
    fields:
      active: ${{ vars.active }}
