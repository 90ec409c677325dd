apiVersion: v1
kind: Service
metadata:
  {{- include "cellbridge.metadata" . | nindent 2 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector: {{ include "cellbridge.pods" . }}
  ports:
    - {name: http, port: {{ .Values.service.port }}, targetPort: http}
