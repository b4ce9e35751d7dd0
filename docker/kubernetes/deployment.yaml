apiVersion: apps/v1
kind: Deployment
metadata:
  name: sigmakin
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: sigmakin
  strategy:
    rollingUpdate:
      maxSurge: 0 # a cluster may have no spare GPU for an extra pod
      maxUnavailable: 1
  template:
    metadata:
      labels:
        app.kubernetes.io/name: sigmakin
    spec:
      enableServiceLinks: false # or the Service would set SIGMAKIN_PORT to a URL
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 50 # longer than the drain's delay and timeout together
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      initContainers:
        - name: warm-cache # the volume would hide the bridges that were compiled into the image
          image: sigmakin
          command: [cp, -R, /var/cache/sigmakin/., /cache]
          securityContext: &unprivileged
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: cache, mountPath: /cache}
      containers:
        - name: sigmakin
          image: sigmakin
          env:
            - {name: SIGMAKIN_TOKEN_FILE, value: /run/secrets/sigmakin/token}
            - {name: SIGMAKIN_DRAIN_DELAY, value: "10"} # until every node has stopped routing here
            - {name: SIGMAKIN_DRAIN_TIMEOUT, value: "30"}
            - {name: SIGMAKIN_MAX_QUEUE_REQUESTS, value: "128"} # the scale of the queue pressure
            - {name: SIGMAKIN_MAX_COMPILATIONS, value: "1"} # each may take 12 GiB
          ports:
            - {name: http, containerPort: 8000}
          resources:
            requests: {cpu: "4", memory: 8Gi}
            limits: {memory: 20Gi, nvidia.com/gpu: 1}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          securityContext: *unprivileged
          volumeMounts:
            - {name: cache, mountPath: /var/cache/sigmakin}
            - {name: tmp, mountPath: /tmp}
            - {name: token, mountPath: /run/secrets/sigmakin, readOnly: true}
      volumes:
        - name: cache
          emptyDir: {sizeLimit: 4Gi}
        - name: tmp
          emptyDir: {sizeLimit: 1Gi}
        - name: token
          secret: {secretName: sigmakin-token}
