# Creates or upgrades the schema and the slot. Until it has, the other pods exit 3 and are restarted.
apiVersion: batch/v1
kind: Job
metadata:
  name: walpost-init
spec:
  # A job cannot be changed, so it goes away to make room for the next `kubectl apply`.
  ttlSecondsAfterFinished: 300
  template:
    metadata:
      labels: {app.kubernetes.io/name: walpost-init}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: init
          image: walpost
          args: [init]
          env:
            - {name: WALPOST_CONFIG, value: /etc/walpost}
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
