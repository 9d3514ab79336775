# Each stage gets one pod for every targetQueryValue messages that wait, within its bounds.
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: backlog-reader
spec:
  secretTargetRef:
    - {parameter: connection, name: hyoban-scaler, key: url}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: llm
spec:
  scaleTargetRef: {name: llm}
  minReplicaCount: 1
  maxReplicaCount: 2
  triggers:
    - type: postgresql
      authenticationRef: {name: backlog-reader}
      metadata:
        query: SELECT waiting FROM public.backlog WHERE stage = 'llm'
        targetQueryValue: "2000"
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: encoder
spec:
  scaleTargetRef: {name: encoder}
  minReplicaCount: 1
  maxReplicaCount: 6
  triggers:
    - type: postgresql
      authenticationRef: {name: backlog-reader}
      metadata:
        query: SELECT waiting FROM public.backlog WHERE stage = 'encoder'
        targetQueryValue: "5000"
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: profile
spec:
  scaleTargetRef: {name: profile}
  minReplicaCount: 1
  maxReplicaCount: 2
  triggers:
    - type: postgresql
      authenticationRef: {name: backlog-reader}
      metadata:
        query: SELECT waiting FROM public.backlog WHERE stage = 'profile'
        targetQueryValue: "20000"
