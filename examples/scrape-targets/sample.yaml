apiVersion: v1
kind: Service
metadata:
  name: orders
  labels: {team: shop}
  annotations: {example.com/scrape-port: "9090"}
spec:
  ports: [{port: 80}]
