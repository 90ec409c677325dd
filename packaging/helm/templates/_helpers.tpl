{{- define "cellbridge.name" -}}
{{ ternary .Release.Name (printf "%s-cellbridge" .Release.Name) (contains "cellbridge" .Release.Name) | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "cellbridge.secret" -}}
{{ .Values.existingSecret | default (include "cellbridge.name" .) }}
{{- end }}

{{- define "cellbridge.pods" -}}
{app.kubernetes.io/name: cellbridge, app.kubernetes.io/instance: {{ quote .Release.Name }}}
{{- end }}

{{- define "cellbridge.metadata" -}}
name: {{ include "cellbridge.name" . }}
labels: {{ include "cellbridge.pods" . }}
{{- end }}

{{- define "cellbridge.url" -}}
{{ if .Values.ingress.host -}}
http{{ if .Values.ingress.tlsSecret }}s{{ end }}://{{ .Values.ingress.host }}
{{- else -}}
http://{{ include "cellbridge.name" . }}.{{ .Release.Namespace }}.svc:{{ .Values.service.port }}
{{- end }}
{{- end }}
