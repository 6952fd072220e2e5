# A token for Kubeflow's API, with which the watch pipeline starts a training run. Kubeflow mounts none itself.
apiVersion: kubeflow.org/v1alpha1
kind: PodDefault
metadata:
  name: moodvane-api-token
spec:
  desc: Access to Kubeflow Pipelines for moodvane's pipeline pods
  selector:
    matchLabels: {app.kubernetes.io/name: moodvane-pipeline}
  env:
    - {name: KF_PIPELINES_SA_TOKEN_PATH, value: /var/run/secrets/moodvane/token}
  volumeMounts:
    - {name: moodvane-api-token, mountPath: /var/run/secrets/moodvane, readOnly: true}
  volumes:
    - name: moodvane-api-token
      projected:
        sources:
          - serviceAccountToken: {path: token, audience: pipelines.kubeflow.org, expirationSeconds: 7200}
