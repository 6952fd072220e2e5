# A profile's own policy admits neither Knative's local gateway nor its activator, so predictions get HTTP 403.
# This one opens the inference paths of moodvane's predictors only. It names no source, because a caller's
# identity does not survive those two proxies: authentication is the gateway's job.
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata:
  name: moodvane-predictor
spec:
  selector:
    matchLabels: {app.kubernetes.io/part-of: moodvane, component: predictor}
  action: ALLOW
  rules:
    - to:
        - operation:
            methods: [GET, POST]
            paths: [/v1/models/*, /v2/models/*]
        - operation:
            methods: [GET]
            # The last three are for Knative's probes and for Prometheus.
            paths: [/v1/models, /v2, /v2/health/*, /healthz, /metrics, /wait-for-drain]
