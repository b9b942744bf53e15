apiVersion: example.com/v1
kind: PodSet
metadata:
  name: queue
spec:
  image: nats:2
  replicas: 3
