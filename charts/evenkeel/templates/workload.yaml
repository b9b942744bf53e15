{{- $sharded := gt (int .Values.shards) 1 }}
apiVersion: apps/v1
kind: {{ ternary "StatefulSet" "Deployment" $sharded }}
metadata: {{- include "evenkeel.metadata" . | nindent 2 }}
spec:
  replicas: {{ ternary .Values.shards .Values.replicas $sharded }}
  {{- if $sharded }}
  serviceName: {{ include "evenkeel.name" . }}
  podManagementPolicy: Parallel
  {{- end }}
  selector:
    matchLabels: {{- include "evenkeel.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "evenkeel.labels" . | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "evenkeel.name" . }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: evenkeel
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            {{- if .Values.definitions }}
            - /etc/evenkeel
            {{- end }}
            - --namespace={{ .Release.Namespace }}
            - --listen=:8080
            - --log-format={{ .Values.logFormat }}
            - --leader-elect
            - --lease-name={{ include "evenkeel.name" . }}
            {{- with .Values.class }}
            - --class={{ . }}
            {{- end }}
            {{- if $sharded }}
            - --shard=$(POD_NAME)/{{ .Values.shards }}
            {{- end }}
            {{- range .Values.watchNamespaces }}
            - {{ printf "--watch-namespace=%s" . | quote }}
            {{- end }}
            {{- if .Values.requireServiceAccount }}
            - --require-service-account
            {{- end }}
            {{- with .Values.defaultBrake }}
            {{- /* Helm would print a large number with an exponent. */}}
            {{- $parts := list }}
            {{- range $key, $value := . }}
            {{- $parts = append $parts (printf "%s=%v" $key (kindIs "string" $value | ternary $value (int64 $value))) }}
            {{- end }}
            - {{ printf "--default-brake=%s" (join "," $parts) | quote }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ . | quote }}
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          {{- if .Values.definitions }}
          volumeMounts:
            - {name: definitions, mountPath: /etc/evenkeel, readOnly: true}
      volumes:
        - name: definitions
          configMap: {name: {{ include "evenkeel.name" . }}}
          {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "evenkeel.selector" . | nindent 14 }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ . | quote }}
        {{- end }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . | quote }}
      {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "evenkeel.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "evenkeel.selector" . | nindent 6 }}
