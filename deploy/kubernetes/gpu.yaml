# A second pool on the encoder's queue. It has no pods until a backfill outgrows the CPU pool.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: encoder-gpu
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: encoder-gpu}
  template:
    metadata:
      labels: {app.kubernetes.io/component: encoder-gpu}
    spec:
      containers:
        - name: hyoban
          args: [worker, --queues, encoder]
          resources:
            requests: {cpu: 2, memory: 6Gi}
            limits: {nvidia.com/gpu: 1}
          env:
            - {name: HYOBAN_DEVICE, value: cuda}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: encoder-gpu
spec:
  scaleTargetRef: {name: encoder-gpu}
  minReplicaCount: 0
  maxReplicaCount: 2
  triggers:
    - type: postgresql
      authenticationRef: {name: backlog-reader}
      metadata:
        query: SELECT waiting FROM public.backlog WHERE stage = 'encoder'
        targetQueryValue: "500000"
        activationTargetQueryValue: "100000"
