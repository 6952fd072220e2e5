apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: moodvane
labels:
  - pairs: {app.kubernetes.io/part-of: moodvane}
resources:
  - ../../serving
  - ../profile
  - pipeline-account.yaml
  - postgres.yaml
  - mlflow.yaml
  - network.yaml
