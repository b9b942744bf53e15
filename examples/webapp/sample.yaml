apiVersion: example.com/v1
kind: WebApp
metadata:
  name: shop
spec:
  image: nginx:1.27
  replicas: 2
  env:
    GREETING: hello
