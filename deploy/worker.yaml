apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  replicas: 1
  selector:
    matchLabels: {app: worker}
  template:
    metadata:
      labels: {app: worker, redis: client}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false  # they would set LATENTRY_PORT to a URL
      securityContext: {runAsNonRoot: true, runAsUser: 10001, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: worker
          image: latentry-worker
          args: [worker]
          envFrom:
            - configMapRef: {name: store}
            - secretRef: {name: store, optional: true}
          env:
            - name: REDIS_PASSWORD
              valueFrom: {secretKeyRef: {name: redis, key: password}}
            - {name: LATENTRY_REDIS, value: "redis://:$(REDIS_PASSWORD)@redis:6379"}
          # No liveness probe: a job goes on while Redis is away, and a restart would interrupt it.
          readinessProbe:
            exec:
              command: [python, -c, "import os, redis; redis.from_url(os.environ['LATENTRY_REDIS']).ping()"]
            periodSeconds: 30
            timeoutSeconds: 10
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {memory: 8Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: scratch, emptyDir: {}}
