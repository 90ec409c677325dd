{{- if .Values.metrics.podMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "cellbridge.name" . }}
  labels: {{ merge (include "cellbridge.pods" . | fromYaml) .Values.metrics.labels | toJson }}
spec:
  selector:
    matchLabels: {{ include "cellbridge.pods" . }}
  podMetricsEndpoints:
    - port: http
      path: /metrics
      authorization:
        credentials: {name: {{ include "cellbridge.secret" . }}, key: CELLBRIDGE_API_KEY}
{{- end }}
