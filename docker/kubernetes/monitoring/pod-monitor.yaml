# For the Prometheus Operator. Add the labels by which your Prometheus selects its monitors.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: sigmakin
spec:
  jobLabel: app.kubernetes.io/name # the alerts expect job="sigmakin"
  selector:
    matchLabels:
      app.kubernetes.io/name: sigmakin
  podMetricsEndpoints:
    - port: http
      interval: 15s
      authorization:
        credentials: {name: sigmakin-token, key: token}
