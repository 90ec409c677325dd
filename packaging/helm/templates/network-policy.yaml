{{- if .Values.networkPolicy }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "cellbridge.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{ include "cellbridge.pods" . }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: http}]
    - ports: [{port: nodes}]
      from:
        - podSelector:
            matchLabels: {{ include "cellbridge.pods" . }}
{{- end }}
