# One GPU for each concurrent pod of `kubeflow.parallelism`. Further pods wait.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: gpus
  namespace: moodvane
spec:
  hard:
    requests.nvidia.com/gpu: "4"
