apiVersion: example.com/v1
kind: BlueGreen
metadata:
  name: shop
spec:
  image: nginx:1.27
