# What every pod has: no root, no privileges, time to checkpoint after SIGTERM, and its metrics.
apiVersion: apps/v1
kind: Deployment
metadata: {name: any}
spec:
  template:
    metadata:
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9470"}
    spec:
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: eligo
          ports:
            - {name: metrics, containerPort: 9470}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
