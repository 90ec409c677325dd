{{- with .Values.ingress }}
{{- if .host }}
{{- $hosts := compact (list .host (and .portsDomain (print "*." .portsDomain))) }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "cellbridge.metadata" $ | nindent 2 }}
  annotations: {{ toJson .annotations }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with .tlsSecret }}
  tls:
    - {secretName: {{ quote . }}, hosts: {{ toJson $hosts }}}
  {{- end }}
  rules:
    {{- range $hosts }}
    - host: {{ quote . }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ include "cellbridge.name" $ }}, port: {name: http}}
    {{- end }}
{{- end }}
{{- end }}
