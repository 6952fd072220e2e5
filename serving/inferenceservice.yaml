# The output of `moodvane deploy --dry-run` with default settings. To apply it manually, set your image
# and a bundle's S3 URI.
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: sentiment
  namespace: moodvane
  labels:
    app.kubernetes.io/part-of: moodvane
    networking.kserve.io/visibility: cluster-local
    networking.knative.dev/visibility: cluster-local
  annotations:
    moodvane/model-version: BUNDLE-HASH
    prometheus.io/scrape: 'true'
    prometheus.io/port: '8080'
spec:
  predictor:
    serviceAccountName: moodvane-server
    automountServiceAccountToken: false
    minReplicas: 1
    maxReplicas: 4
    containers:
    - name: kserve-container
      image: registry.example.com/moodvane-serve:0.1.0
      args:
      - serve
      - --model=/mnt/models
      - --host=0.0.0.0
      - --port=8080
      - --name=sentiment
      - --max-posts=10000
      - --max-text-length=100000
      - --max-request-bytes=8388608
      - --max-waiting=10000
      env:
      - name: STORAGE_URI
        value: s3://moodvane/models/BUNDLE-HASH/
      ports:
      - containerPort: 8080
        protocol: TCP
      resources:
        requests:
          cpu: '2'
          memory: 1024Mi
        limits:
          cpu: '2'
          memory: 1024Mi
      startupProbe:
        httpGet:
          path: /v2/health/live
          port: 8080
        periodSeconds: 2
        timeoutSeconds: 5
        failureThreshold: 60
      readinessProbe:
        httpGet:
          path: /v2/models/sentiment/ready
          port: 8080
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: 3
      livenessProbe:
        httpGet:
          path: /v2/health/live
          port: 8080
        periodSeconds: 10
        timeoutSeconds: 5
        failureThreshold: 6
      securityContext:
        runAsNonRoot: true
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop:
          - ALL
        seccompProfile:
          type: RuntimeDefault
