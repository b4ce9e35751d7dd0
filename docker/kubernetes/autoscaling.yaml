apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: sigmakin
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: sigmakin}
  minReplicas: 1
  maxReplicas: 8
  metrics:
    - type: Pods
      pods:
        metric: {name: sigmakin_queue_pressure} # served by prometheus-adapter; see monitoring/
        target: {type: AverageValue, averageValue: 250m}
  behavior:
    scaleDown:
      stabilizationWindowSeconds: 600 # a new replica has to load its bridges again
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sigmakin
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: sigmakin
