# Runs every pipeline of the ConfigMap, in place of relay.yaml and inbox.yaml. For each pipeline, one
# pod relays and the other waits as a standby, and both share the inbox's work.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: walpost
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: walpost}
  template:
    metadata:
      labels: {app.kubernetes.io/name: walpost}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9187"}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: walpost}
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: walpost
          image: walpost
          args: [run]
          env:
            - {name: WALPOST_CONFIG, value: /etc/walpost}
          ports:
            - {name: http, containerPort: 9187}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 64Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: config, mountPath: /etc/walpost, readOnly: true}
            - {name: secrets, mountPath: /run/secrets/walpost, readOnly: true}
      volumes:
        - name: config
          configMap: {name: walpost}
        - name: secrets
          secret: {secretName: walpost, defaultMode: 0440}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: walpost
spec:
  maxUnavailable: 1
  # In an outage of the database or the broker no pod is ready, and that must not block a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: walpost}
