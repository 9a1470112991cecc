{{- define "coreg.analysis" -}}
backoffLimit: {{ .Values.analysis.backoffLimit }}
template:
  metadata:
    labels: {{- include "coreg.labels" . | nindent 6 }}
      app.kubernetes.io/component: analysis
  spec:
    restartPolicy: Never
    {{- include "coreg.pod" (list . "analysis") | nindent 4 }}
        args:
          - coreg-dask
          - run
          - --scheduler={{ include "coreg.address" . }}
          {{- /* Kubernetes expands $(NAME) in arguments, and reads $$ as $. */}}
          {{- range .Values.analysis.args }}
          - {{ ternary (toString .) (toJson .) (kindIs "string" .) | replace "$" "$$" | quote }}
          {{- end }}
{{- end }}

{{- if .Values.analysis.args }}
{{- if not (or .Values.storage.existingClaim .Values.storage.s3Secret) }}
{{- fail "An analysis needs a place for its study and results. Set storage.existingClaim or storage.s3Secret." }}
{{- end }}
{{- $spec := include "coreg.analysis" . }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- /* A Job cannot be edited, so another analysis gets another name. */}}
  name: {{ include "coreg.name" . }}-analysis-{{ sha256sum $spec | trunc 8 }}
  labels: {{- include "coreg.labels" . | nindent 4 }}
spec: {{- $spec | nindent 2 }}
{{- end }}
