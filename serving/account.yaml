# KServe downloads the model with the credentials in this account's Secret. It has no RBAC permissions.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: moodvane-server
automountServiceAccountToken: false
secrets:
  - name: moodvane-server
