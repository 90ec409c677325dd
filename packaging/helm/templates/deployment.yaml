apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "cellbridge.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  selector:
    matchLabels: {{ include "cellbridge.pods" . }}
  strategy:
    # The new pod is ready before an old one needs room for its sandboxes.
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels: {{ include "cellbridge.pods" . }}
      annotations:
        # Changed credentials reach only new pods.
        cellbridge/credentials: {{ list .Values.database .Values.bucket .Values.apiKey | toJson | sha256sum }}
        # The state volume is a cache, so it need not keep a machine from being removed.
        cluster-autoscaler.kubernetes.io/safe-to-evict: "true"
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      automountServiceAccountToken: false
      # They would set CELLBRIDGE_PORT and the like.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add .Values.drainSeconds 10 }}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{ include "cellbridge.pods" . }}
          matchLabelKeys: [pod-template-hash]
      containers:
        - name: cellbridge
          image: "{{ required "set image.repository to where you pushed the image" .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - --quiet
            {{- if .Values.ipv6 }}
            - --listen=[::]:49980
            - --node-address=[$(POD_IP)]:49981
            {{- else }}
            - --node-address=$(POD_IP):49981
            {{- end }}
            - --lease-seconds={{ int .Values.leaseSeconds }}
            - --store-seconds={{ int .Values.storeSeconds }}
            - --drain-seconds={{ int .Values.drainSeconds }}
            - {{ print "--allow-origin=" (include "cellbridge.url" .) | quote }}
            {{- with .Values.ingress.portsDomain }}
            - {{ print "--domain=" . | quote }}
            {{- end }}
            {{- range .Values.templates }}
            - {{ print "--preload=" . | quote }}
            {{- end }}
            {{- range .Values.options }}
            - {{ quote . }}
            {{- end }}
          envFrom:
            - secretRef: {name: {{ include "cellbridge.secret" . }}}
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - name: CELLBRIDGE_BUCKET_URL
              value: {{ required "set bucket.url to https://HOST/BUCKET" .Values.bucket.url | quote }}
            - name: AWS_REGION
              value: {{ quote .Values.bucket.region }}
            - name: CELLBRIDGE_TEMPLATES
              value: {{ join " " .Values.templates | quote }}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: http, containerPort: 49980}
            - {name: nodes, containerPort: 49981}
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 1
            failureThreshold: 600
          readinessProbe:
            httpGet: {path: /ready, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          # A restart ends every sandbox of the pod, so it takes a minute of silence.
          livenessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 6
          resources: {{ toJson .Values.resources }}
          securityContext:
            runAsUser: 0
            {{- if .Values.privileged }}
            privileged: true
            {{- else }}
            capabilities:
              drop: [ALL]
              add:
                - SYS_ADMIN # namespaces, mounts and cgroups
                - SETUID # ids of its own for each sandbox
                - SETGID
                - SETPCAP # dropping capabilities for good
                - CHOWN # files that belong to those ids
                - DAC_OVERRIDE
                - FOWNER
                - FSETID
                - KILL # processes that belong to them
            # The runtimes' default profiles refuse pivot_root and mounts.
            seccompProfile: {type: Unconfined}
            appArmorProfile: {type: Unconfined}
            {{- end }}
          volumeMounts:
            - {name: state, mountPath: /var/lib/cellbridge}
            - {name: tun, mountPath: /dev/net/tun}
      volumes:
        - name: state
          {{- /* Helm merges maps, so the default would stay beside another kind. */}}
          {{- toYaml (omit .Values.stateVolume "emptyDir" | default .Values.stateVolume) | nindent 10 }}
        - name: tun
          hostPath: {path: /dev/net/tun, type: CharDevice}
