# Apply this in addition to `trial` or `aws`. Omit the device plugin if NVIDIA's GPU Operator is installed.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [device-plugin.yaml, quota.yaml]
