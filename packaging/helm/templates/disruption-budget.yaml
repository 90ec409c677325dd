apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "cellbridge.metadata" . | nindent 2 }}
spec:
  maxUnavailable: {{ .Values.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{ include "cellbridge.pods" . }}
