# kubectl apply -k deploy, once the three secrets in docs/containers.md exist.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: latentry
resources:
  - namespace.yaml
  - redis.yaml
  - service.yaml
  - worker.yaml
  - schedules.yaml

# Point these at the registry that you pushed the Dockerfile's two targets to. With a moving tag, a
# pod that restarts could be of a newer release than the rest, and raise the store's format under them.
images:
  - {name: latentry-serve, newName: registry.example.com/latentry-serve, newTag: 0.1.0}
  - {name: latentry-worker, newName: registry.example.com/latentry-worker, newTag: 0.1.0}

configMapGenerator:
  - name: store
    literals:
      - LATENTRY_STORE=s3://example-bucket/latentry
      - AWS_REGION=us-east-1
  - name: retrain
    literals:
      - MODEL=customers
      - DATA_URL=https://exports.example.com/customers.csv
  - name: retrain-script
    files: [retrain.py]
