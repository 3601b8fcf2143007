apiVersion: batch/v1
kind: CronJob
metadata:
  name: retrain
spec:
  schedule: "0 3 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 3
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false  # they would set LATENTRY_PORT to a URL
          securityContext: {runAsNonRoot: true, runAsUser: 10001, seccompProfile: {type: RuntimeDefault}}
          containers:
            - name: retrain
              image: latentry-serve
              command: [python, /script/retrain.py]
              envFrom:
                - configMapRef: {name: retrain}
              env:
                - {name: SERVICE_URL, value: "http://latentry:8000"}
                - name: LATENTRY_ADMIN_KEY
                  valueFrom: {secretKeyRef: {name: keys, key: LATENTRY_ADMIN_KEY}}
                - name: RUN
                  valueFrom:
                    fieldRef: {fieldPath: "metadata.labels['batch.kubernetes.io/job-name']"}
              resources:
                requests: {cpu: 50m, memory: 64Mi}
                limits: {memory: 256Mi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: script, mountPath: /script}
          volumes:
            - {name: script, configMap: {name: retrain-script}}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: prune
spec:
  schedule: "0 1 * * 0"
  concurrencyPolicy: Forbid
  suspend: true  # it erases data, so read `latentry prune --dry-run` before switching it on
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false  # they would set LATENTRY_PORT to a URL
          securityContext: {runAsNonRoot: true, runAsUser: 10001, seccompProfile: {type: RuntimeDefault}}
          containers:
            - name: prune
              image: latentry-serve
              args: [prune]
              envFrom:
                - configMapRef: {name: store}
                - secretRef: {name: store, optional: true}
              resources:
                requests: {cpu: 100m, memory: 256Mi}
                limits: {memory: 1Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
