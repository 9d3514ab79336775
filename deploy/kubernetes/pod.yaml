# What every process shares. Kustomize lays this over each Deployment.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  minReadySeconds: 60 # /health answers before the models are loaded; the old pod works on meanwhile
  template:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      terminationGracePeriodSeconds: 120 # longer than an LLM call, so that a paid answer is stored
      automountServiceAccountToken: false
      enableServiceLinks: false # a Service named hyoban-* would add HYOBAN_* variables
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: hyoban
          image: hyoban
          envFrom:
            - configMapRef: {name: hyoban-settings}
            - secretRef: {name: hyoban}
          env:
            - name: HYOBAN_THREADS # otherwise one for each of the node's cores
              valueFrom:
                resourceFieldRef: {resource: requests.cpu}
          ports:
            - {name: metrics, containerPort: 9464}
          startupProbe: # the port opens once the database has answered
            httpGet: {path: /health, port: metrics}
            periodSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /health, port: metrics}
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 4
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /config, readOnly: true}
            - {name: cache, mountPath: /cache}
            - {name: scratch, mountPath: /tmp, subPath: tmp}
            - {name: scratch, mountPath: /home/hyoban, subPath: home}
      volumes:
        - {name: config, configMap: {name: hyoban-kinds}}
        - {name: cache, emptyDir: {}}
        - {name: scratch, emptyDir: {}}
