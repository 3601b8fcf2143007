apiVersion: apps/v1
kind: Deployment
metadata:
  name: service
spec:
  replicas: 2
  selector:
    matchLabels: {app: service}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  template:
    metadata:
      labels: {app: service, redis: client}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false  # they would set LATENTRY_PORT to a URL
      securityContext: {runAsNonRoot: true, runAsUser: 10001, seccompProfile: {type: RuntimeDefault}}
      terminationGracePeriodSeconds: 40  # the pause below, and the service's 25 s for requests in flight
      containers:
        - name: service
          image: latentry-serve
          args: [serve]
          envFrom:
            - configMapRef: {name: store}
            - secretRef: {name: store, optional: true}
            - secretRef: {name: keys}
          env:
            - name: REDIS_PASSWORD
              valueFrom: {secretKeyRef: {name: redis, key: password}}
            - {name: LATENTRY_REDIS, value: "redis://:$(REDIS_PASSWORD)@redis:6379"}
            # Once the store has them, name the models without which a pod must get no requests:
            # - {name: LATENTRY_REQUIRE, value: customers}
          ports:
            - {name: http, containerPort: 8000}
            - {name: grpc, containerPort: 8001}
          # An outage of the store or of Redis changes neither answer. Broken models make a replica unready,
          # which stops a rollout, but never get it restarted, which would lose the versions in its memory.
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            preStop:  # requests keep coming until every proxy has heard that the pod is going
              exec: {command: [sleep, "5"]}
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: scratch, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: latentry
spec:
  selector: {app: service}
  ports:
    - {name: http, port: 8000, targetPort: http}
    - {name: grpc, port: 8001, targetPort: grpc, appProtocol: kubernetes.io/h2c}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: service
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: service}
