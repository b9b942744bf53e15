# yaml-language-server: $schema=../../schemas/test.json
apiVersion: evenkeel.dev/v1alpha1
kind: Test
metadata:
  name: life
spec:
  steps:
    - name: the first image runs as blue
      apply:
        - {apiVersion: example.com/v1, kind: BlueGreen, metadata: {name: shop}, spec: {image: "shop:1"}}
      expect:
        - {apiVersion: apps/v1, kind: Deployment, metadata: {name: shop-blue}, spec: {replicas: 2, template: {spec: {containers: [{image: "shop:1"}]}}}}
        - {apiVersion: v1, kind: Service, metadata: {name: shop}, spec: {selector: {colour: blue}}}
        - {apiVersion: example.com/v1, kind: BlueGreen, metadata: {name: shop}, status: {active: blue, conditions: [{type: Ready, status: "True"}]}}
      expectAbsent:
        - {apiVersion: apps/v1, kind: Deployment, metadata: {name: shop-green}}
    - name: an image that is not ready gets no traffic
      patch:
        - {apiVersion: example.com/v1, kind: BlueGreen, metadata: {name: shop}, spec: {image: "shop:failing"}}
      expect:
        - {apiVersion: apps/v1, kind: Deployment, metadata: {name: shop-blue}, spec: {replicas: 2, template: {spec: {containers: [{image: "shop:1"}]}}}}
        - {apiVersion: apps/v1, kind: Deployment, metadata: {name: shop-green}, spec: {replicas: 2, template: {spec: {containers: [{image: "shop:failing"}]}}}}
        - {apiVersion: v1, kind: Service, metadata: {name: shop}, spec: {selector: {colour: blue}}}
        - {apiVersion: example.com/v1, kind: BlueGreen, metadata: {name: shop}, status: {active: blue, conditions: [{type: Ready, status: "False"}]}}
    - name: a ready one gets the traffic, and blue scales down
      patch:
        - {apiVersion: example.com/v1, kind: BlueGreen, metadata: {name: shop}, spec: {image: "shop:2"}}
      expect:
        - {apiVersion: apps/v1, kind: Deployment, metadata: {name: shop-blue}, spec: {replicas: 0, template: {spec: {containers: [{image: "shop:1"}]}}}}
        - {apiVersion: apps/v1, kind: Deployment, metadata: {name: shop-green}, spec: {replicas: 2, template: {spec: {containers: [{image: "shop:2"}]}}}}
        - {apiVersion: v1, kind: Service, metadata: {name: shop}, spec: {selector: {colour: green}}}
        - {apiVersion: example.com/v1, kind: BlueGreen, metadata: {name: shop}, status: {active: green, conditions: [{type: Ready, status: "True"}]}}
    - name: a colour that was scaled down does not count as ready
      patch:
        - {apiVersion: example.com/v1, kind: BlueGreen, metadata: {name: shop}, spec: {image: "shop:pending"}}
      expect:
        - {apiVersion: apps/v1, kind: Deployment, metadata: {name: shop-blue}, spec: {replicas: 2, template: {spec: {containers: [{image: "shop:pending"}]}}}}
        - {apiVersion: apps/v1, kind: Deployment, metadata: {name: shop-green}, spec: {replicas: 2, template: {spec: {containers: [{image: "shop:2"}]}}}}
        - {apiVersion: v1, kind: Service, metadata: {name: shop}, spec: {selector: {colour: green}}}
        - {apiVersion: example.com/v1, kind: BlueGreen, metadata: {name: shop}, status: {active: green, conditions: [{type: Ready, status: "False"}]}}
    - name: a lost Service comes back with the same colour
      delete:
        - {apiVersion: v1, kind: Service, metadata: {name: shop}}
      expect:
        - {apiVersion: v1, kind: Service, metadata: {name: shop}, spec: {selector: {colour: green}}}
        - {apiVersion: apps/v1, kind: Deployment, metadata: {name: shop-green}, spec: {replicas: 2, template: {spec: {containers: [{image: "shop:2"}]}}}}
    - name: going back to the active image calls the release off
      patch:
        - {apiVersion: example.com/v1, kind: BlueGreen, metadata: {name: shop}, spec: {image: "shop:2"}}
      expect:
        - {apiVersion: apps/v1, kind: Deployment, metadata: {name: shop-blue}, spec: {replicas: 0, template: {spec: {containers: [{image: "shop:pending"}]}}}}
        - {apiVersion: apps/v1, kind: Deployment, metadata: {name: shop-green}, spec: {replicas: 2, template: {spec: {containers: [{image: "shop:2"}]}}}}
        - {apiVersion: v1, kind: Service, metadata: {name: shop}, spec: {selector: {colour: green}}}
        - {apiVersion: example.com/v1, kind: BlueGreen, metadata: {name: shop}, status: {active: green, conditions: [{type: Ready, status: "True"}]}}
    - name: the next release is blue again
      patch:
        - {apiVersion: example.com/v1, kind: BlueGreen, metadata: {name: shop}, spec: {image: "shop:3"}}
      expect:
        - {apiVersion: apps/v1, kind: Deployment, metadata: {name: shop-blue}, spec: {replicas: 2, template: {spec: {containers: [{image: "shop:3"}]}}}}
        - {apiVersion: apps/v1, kind: Deployment, metadata: {name: shop-green}, spec: {replicas: 0, template: {spec: {containers: [{image: "shop:2"}]}}}}
        - {apiVersion: v1, kind: Service, metadata: {name: shop}, spec: {selector: {colour: blue}}}
        - {apiVersion: example.com/v1, kind: BlueGreen, metadata: {name: shop}, status: {active: blue, conditions: [{type: Ready, status: "True"}]}}
