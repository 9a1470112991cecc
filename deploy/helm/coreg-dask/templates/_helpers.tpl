{{- define "coreg.name" -}}
{{ printf "coreg-%s" .Release.Name | replace "." "-" | trunc 45 | trimSuffix "-" }}
{{- end }}

{{- define "coreg.selector" -}}
app.kubernetes.io/name: coreg-dask
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "coreg.labels" -}}
{{ include "coreg.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "coreg.address" -}}
tls://{{ include "coreg.name" . }}-scheduler:{{ .Values.scheduler.port }}
{{- end }}

{{- define "coreg.secret" -}}
{{ .Values.tls.existingSecret | default (printf "%s-tls" (include "coreg.name" .)) }}
{{- end }}

{{- define "coreg.probes" -}}
startupProbe:
  httpGet: {path: /health, port: health}
  periodSeconds: 2
  failureThreshold: 150
readinessProbe:
  httpGet: {path: /health, port: health}
  timeoutSeconds: 10
livenessProbe:
  httpGet: {path: /health, port: health}
  periodSeconds: 30
  timeoutSeconds: 20
  failureThreshold: 6
{{- end }}

{{/* A pod's spec, ending inside its one container. Takes the chart's context and the component's name. */}}
{{- define "coreg.pod" -}}
{{- $root := index . 0 }}
{{- $component := index . 1 }}
{{- $values := $root.Values }}
{{- $storage := ternary dict $values.storage (eq $component "scheduler") -}}
automountServiceAccountToken: false
enableServiceLinks: false
{{- with $values.image.pullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
securityContext:
  runAsNonRoot: true
  runAsUser: {{ int64 $values.user }}
  runAsGroup: {{ int64 $values.group }}
  seccompProfile: {type: RuntimeDefault}
volumes:
  - name: tls
    secret: {secretName: {{ include "coreg.secret" $root | quote }}}
  - name: scratch
    emptyDir: {sizeLimit: {{ (index $values $component).scratch | default "1Gi" | quote }}}
  {{- with $storage.existingClaim }}
  - name: data
    persistentVolumeClaim: {claimName: {{ quote . }}}
  {{- end }}
containers:
  - name: {{ $component }}
    image: {{ printf "%s:%v" $values.image.repository ($values.image.tag | default $root.Chart.AppVersion) | quote }}
    imagePullPolicy: {{ $values.image.pullPolicy }}
    securityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: {drop: [ALL]}
    resources: {{ toJson (index $values $component).resources }}
    volumeMounts:
      - {name: tls, mountPath: /etc/coreg-tls, readOnly: true}
      - {name: scratch, mountPath: /tmp}
      {{- if $storage.existingClaim }}
      - {name: data, mountPath: /data}
      {{- end }}
    {{- with $storage.s3Secret }}
    envFrom:
      - secretRef: {name: {{ quote . }}}
    {{- end }}
    env:
      - name: POD_IP
        valueFrom: {fieldRef: {fieldPath: status.podIP}}
      - name: MEMORY_LIMIT
        valueFrom: {resourceFieldRef: {resource: limits.memory}}
      - {name: DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION, value: "True"}
      - {name: DASK_DISTRIBUTED__COMM__TLS__CA_FILE, value: /etc/coreg-tls/ca.crt}
      {{- range list "SCHEDULER" "WORKER" "CLIENT" }}
      - {name: DASK_DISTRIBUTED__COMM__TLS__{{ . }}__CERT, value: /etc/coreg-tls/tls.crt}
      - {name: DASK_DISTRIBUTED__COMM__TLS__{{ . }}__KEY, value: /etc/coreg-tls/tls.key}
      {{- end }}
      {{- /* Dask's HTTP routes are outside TLS, so only the one for probes is served. */}}
      - {name: DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES, value: "['distributed.http.health']"}
      - {name: DASK_DISTRIBUTED__WORKER__HTTP__ROUTES, value: "['distributed.http.health']"}
      {{- /* These workers have nothing to spill, so a pause would only hold up the work. */}}
      - {name: DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE, value: "False"}
      - {name: OPENBLAS_NUM_THREADS, value: "1"}
{{- end }}
