{{- if .Values.autoscaling.enabled }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "cellbridge.metadata" . | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "cellbridge.name" . }}}
  minReplicas: {{ .Values.autoscaling.minReplicas }}
  maxReplicas: {{ .Values.autoscaling.maxReplicas }}
  metrics: {{ toJson .Values.autoscaling.metrics }}
  behavior:
    # The disruption budget does not hold back scaling, and a pod's sandboxes must find room.
    scaleDown:
      policies:
        - {type: Pods, value: 1, periodSeconds: {{ min 1800 (add .Values.drainSeconds 60) }}}
{{- end }}
