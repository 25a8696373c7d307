# One relay streams and the other waits as a standby. More of them add no throughput.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: walpost-relay
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: walpost-relay}
  template:
    metadata:
      labels: {app.kubernetes.io/name: walpost-relay}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9187"}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: walpost-relay}
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: relay
          image: walpost
          args: [relay]
          env:
            - {name: WALPOST_CONFIG, value: /etc/walpost/walpost.ini}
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
  name: walpost-relay
spec:
  maxUnavailable: 1
  # In an outage of the database or the broker no pod is ready, and that must not block a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: walpost-relay}
