# pod.yaml completes these. KEDA sets the workers' replicas.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: intake
spec:
  replicas: 2 # one reads, one stands by
  selector:
    matchLabels: {app.kubernetes.io/component: intake}
  template:
    metadata:
      labels: {app.kubernetes.io/component: intake}
    spec:
      containers:
        - name: hyoban
          args: [intake]
          resources:
            requests: {cpu: 250m, memory: 512Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: llm
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: llm}
  template:
    metadata:
      labels: {app.kubernetes.io/component: llm}
    spec:
      containers:
        - name: hyoban
          args: [worker, --queues, llm]
          resources:
            requests: {cpu: 250m, memory: 512Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: encoder
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: encoder}
  template:
    metadata:
      labels: {app.kubernetes.io/component: encoder}
    spec:
      containers:
        - name: hyoban
          args: [worker, --queues, encoder]
          resources:
            requests: {cpu: 2, memory: 3Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: profile
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: profile}
  template:
    metadata:
      labels: {app.kubernetes.io/component: profile}
    spec:
      containers:
        - name: hyoban
          args: [worker, --queues, profile]
          resources:
            requests: {cpu: 500m, memory: 1Gi}
