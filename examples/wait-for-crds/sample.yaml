apiVersion: example.com/v1
kind: Backend
metadata:
  name: shop
spec:
  host: shop.example.org
