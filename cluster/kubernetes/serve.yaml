# Two servers that follow one registry. docs/how-to/serving.md creates the secret with their token.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: itl-serve
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {app: itl-serve}
  template:
    metadata:
      labels: {app: itl-serve}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true}
      containers:
        - name: serve
          image: itl-dist:local
          args: [itl, serve, "s3://bucket/models", --host=0.0.0.0, --port=8000]
          env:
            - name: ITL_SERVE_TOKEN
              valueFrom:
                secretKeyRef: {name: itl-serve, key: token}
          envFrom:
            - secretRef: {name: itl-storage, optional: true}
          ports:
            - {name: http, containerPort: 8000}
          # The port opens once the model has loaded and Numba has compiled.
          startupProbe:
            httpGet: {port: http, path: /health}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {port: http, path: /health}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {port: http, path: /health}
            timeoutSeconds: 5
            failureThreshold: 6
          # The service goes on sending requests for a moment after a pod is told to stop.
          lifecycle:
            preStop:
              exec: {command: [sleep, "5"]}
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: itl-serve
spec:
  type: ClusterIP
  selector: {app: itl-serve}
  ports:
    - {name: http, port: 8000, targetPort: http}
