apiVersion: v1
kind: Service
metadata:
  name: sigmakin
spec:
  selector:
    app.kubernetes.io/name: sigmakin
  ports:
    - {name: http, port: 8000, targetPort: http}
