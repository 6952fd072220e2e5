# Amazon S3 through IAM roles for service accounts, so the cluster stores no AWS access key.
# Fill in your bucket, region and account. Each role's policy is the JSON file with the same name.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: moodvane
resources: [../base]
configMapGenerator:
  - name: storage
    literals:
      - BUCKET=YOUR-BUCKET
      - AWS_DEFAULT_REGION=us-east-1
patches:
  - patch: |
      apiVersion: v1
      kind: ServiceAccount
      metadata:
        name: mlflow
        annotations: {eks.amazonaws.com/role-arn: "arn:aws:iam::YOUR-ACCOUNT:role/moodvane-mlflow"}
    target: {kind: ServiceAccount, name: mlflow}
  - patch: |
      apiVersion: v1
      kind: ServiceAccount
      metadata:
        name: moodvane-pipeline
        annotations: {eks.amazonaws.com/role-arn: "arn:aws:iam::YOUR-ACCOUNT:role/moodvane-pipeline"}
    target: {kind: ServiceAccount, name: moodvane-pipeline}
  - patch: |
      apiVersion: v1
      kind: ServiceAccount
      metadata:
        name: moodvane-server
        annotations: {eks.amazonaws.com/role-arn: "arn:aws:iam::YOUR-ACCOUNT:role/moodvane-server"}
      secrets: null
    target: {kind: ServiceAccount, name: moodvane-server}
