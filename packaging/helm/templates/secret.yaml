{{- if not .Values.existingSecret }}
{{- $old := (lookup "v1" "Secret" .Release.Namespace (include "cellbridge.name" .)).data | default dict }}
{{- $oldClusterKey := get $old "CELLBRIDGE_CLUSTER_KEY" | b64dec }}
{{- if and $oldClusterKey .Values.clusterKey (ne $oldClusterKey (toString .Values.clusterKey)) }}
{{- fail "clusterKey cannot change: the stored secrets are encrypted with it" }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "cellbridge.metadata" . | nindent 2 }}
  annotations:
    # The database and the bucket outlast the release, and need the same cluster key.
    helm.sh/resource-policy: keep
data:
  CELLBRIDGE_DATABASE_URL: {{ required "set database.url to a PostgreSQL URL, or set existingSecret" .Values.database.url | b64enc }}
  AWS_ACCESS_KEY_ID: {{ required "set bucket.accessKeyID, or existingSecret" .Values.bucket.accessKeyID | toString | b64enc }}
  AWS_SECRET_ACCESS_KEY: {{ required "set bucket.secretAccessKey, or existingSecret" .Values.bucket.secretAccessKey | toString | b64enc }}
  CELLBRIDGE_API_KEY: {{ coalesce .Values.apiKey (get $old "CELLBRIDGE_API_KEY" | b64dec) (randBytes 32 | sha256sum | trunc 40 | print "e2b_") | toString | b64enc }}
  CELLBRIDGE_CLUSTER_KEY: {{ coalesce .Values.clusterKey $oldClusterKey (randAlphaNum 48) | toString | b64enc }}
{{- end }}
