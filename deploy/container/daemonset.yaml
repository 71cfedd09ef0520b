# The agent on every KubeVirt node. Set `server` and both images, then see docs/install.md.
apiVersion: v1
kind: Namespace
metadata:
  name: kvmfleet
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: kvmfleet-agent
  namespace: kvmfleet
data:
  agent.conf: |
    server = fleet.example.net
    identity = /var/lib/kvmfleet-agent/identity.pem
    spool = /var/lib/kvmfleet-agent/spool
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: kvmfleet-agent
  namespace: kvmfleet
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: kvmfleet-agent
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app.kubernetes.io/name: kvmfleet-agent
    spec:
      # Not the label's value: a node that takes no new guests still runs its old ones.
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - key: kubevirt.io/schedulable
                    operator: Exists
      # The kernel reports VMMs by the pids that they have on the host.
      hostPID: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      initContainers:
        - name: enroll
          image: registry.example.net/kvmfleet-agent:0.1.0
          command:
            - sh
            - -c
            - >-
              test -e /var/lib/kvmfleet-agent/identity.pem ||
              kvmfleet-agent enroll --name "$NODE" --token-file /run/enrolment/token
          env:
            - name: NODE
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: settings, mountPath: /etc/kvmfleet, readOnly: true}
            - {name: state, mountPath: /var/lib/kvmfleet-agent}
            - {name: token, mountPath: /run/enrolment, readOnly: true}
      containers:
        - name: agent
          image: registry.example.net/kvmfleet-agent:0.1.0
          # A runtime's default AppArmor and SELinux policies hide the VMMs and forbid BPF. The
          # agent gives up the capabilities that it does not need once it has started.
          securityContext:
            privileged: true
            readOnlyRootFilesystem: true
          resources:
            requests: {cpu: 20m, memory: 128Mi}
            limits: {memory: 1Gi}
          volumeMounts:
            - {name: settings, mountPath: /etc/kvmfleet, readOnly: true}
            - {name: state, mountPath: /var/lib/kvmfleet-agent}
            - {name: tracefs, mountPath: /sys/kernel/tracing, readOnly: true}
            - {name: temporary, mountPath: /tmp}
      volumes:
        - name: settings
          configMap: {name: kvmfleet-agent}
        - name: token
          secret: {secretName: kvmfleet-token, optional: true}
        - name: state
          hostPath: {path: /var/lib/kvmfleet-agent, type: DirectoryOrCreate}
        - name: tracefs
          hostPath: {path: /sys/kernel/tracing, type: Directory}
        - name: temporary
          emptyDir: {}
