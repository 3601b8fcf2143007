apiVersion: v1
kind: Namespace
metadata:
  name: latentry
  labels:
    pod-security.kubernetes.io/enforce: restricted
