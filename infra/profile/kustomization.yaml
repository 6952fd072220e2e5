# What a Kubeflow profile needs. `trial` and `aws` include it; otherwise, apply it to your own profile.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [api-token.yaml, mesh-policy.yaml]
