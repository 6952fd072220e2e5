# All services in the cluster, with one shared MinIO access key. For evaluation, not for durable data.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: moodvane
resources: [../base, minio.yaml, bucket.yaml]
configMapGenerator:
  - name: storage
    literals:
      - BUCKET=moodvane
      - AWS_ENDPOINT_URL=http://minio:9000
      - AWS_DEFAULT_REGION=us-east-1
