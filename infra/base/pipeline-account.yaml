apiVersion: v1
kind: ServiceAccount
metadata:
  name: moodvane-pipeline
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: moodvane-pipeline
rules:
  # For `deploy`, restricted to the InferenceService named by `serve.name`.
  - apiGroups: [serving.kserve.io]
    resources: [inferenceservices]
    resourceNames: [sentiment]
    verbs: [get, create, patch, delete]
  # Kubeflow's own driver and launcher, which run as this account.
  - apiGroups: [argoproj.io]
    resources: [workflowtaskresults]
    verbs: [create, patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kfp-launcher]
    verbs: [get]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [mlpipeline-minio-artifact]
    verbs: [get]
  # The watch pipeline starts training runs, as this account.
  - apiGroups: [pipelines.kubeflow.org]
    resources: [experiments, runs]
    verbs: [get, list, create]
  - apiGroups: [""]
    resources: [serviceaccounts]
    resourceNames: [moodvane-pipeline]
    verbs: [use]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: moodvane-pipeline
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: moodvane-pipeline}
subjects:
  - {kind: ServiceAccount, name: moodvane-pipeline}
