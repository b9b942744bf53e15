apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: cache
  annotations:
    example.com/service-per-pod: "6379"
spec:
  replicas: 3
  selector:
    matchLabels: {app: cache}
  template:
    metadata:
      labels: {app: cache}
    spec:
      containers:
        - {name: redis, image: "redis:7"}
