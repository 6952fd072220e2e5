apiVersion: v1
kind: ServiceAccount
metadata:
  name: mlflow
automountServiceAccountToken: false
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mlflow
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: mlflow}
  template:
    metadata:
      labels: {app.kubernetes.io/name: mlflow, sidecar.istio.io/inject: "false"}
    spec:
      serviceAccountName: mlflow
      enableServiceLinks: false  # They would set MLFLOW_PORT to a URL, which MLflow parses as its port.
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: mlflow
          image: ghcr.io/mlflow/mlflow:v3.19.0-full
          command: [mlflow, server]
          args:
            - --host=0.0.0.0
            - --port=5000
            - --workers=2
            - --backend-store-uri=postgresql+psycopg2://mlflow@postgres/mlflow
            - --artifacts-destination=s3://$(BUCKET)/mlflow
            - --allowed-hosts=mlflow:5000,mlflow.moodvane:5000,mlflow.moodvane.svc.cluster.local:5000,localhost:*,127.0.0.1:*
          workingDir: /tmp
          env:
            - {name: HOME, value: /tmp}
            - {name: MLFLOW_DISABLE_TELEMETRY, value: "true"}
            - {name: MLFLOW_SERVER_ENABLE_JOB_EXECUTION, value: "false"}
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef: {name: postgres, key: password}
          envFrom:
            - configMapRef: {name: storage}
            - secretRef: {name: mlflow-storage, optional: true}
          ports:
            - containerPort: 5000
          readinessProbe:
            httpGet: {path: /health, port: 5000}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 1Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: mlflow
spec:
  selector: {app.kubernetes.io/name: mlflow}
  ports:
    - {name: http, port: 5000}
