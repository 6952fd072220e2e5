# Exposes the GPUs of labelled nodes as `nvidia.com/gpu`. The nodes need NVIDIA's driver and container toolkit,
# with `nvidia` as the default runtime. The plugin does not set the label: add it with `kubectl label node`.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: nvidia-device-plugin
  namespace: kube-system
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: nvidia-device-plugin}
  template:
    metadata:
      labels: {app.kubernetes.io/name: nvidia-device-plugin}
    spec:
      automountServiceAccountToken: false
      priorityClassName: system-node-critical
      nodeSelector: {nvidia.com/gpu.present: "true"}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: plugin
          image: nvcr.io/nvidia/k8s-device-plugin:v0.19.2
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: plugins, mountPath: /var/lib/kubelet/device-plugins}
      volumes:
        - name: plugins
          hostPath: {path: /var/lib/kubelet/device-plugins, type: Directory}
