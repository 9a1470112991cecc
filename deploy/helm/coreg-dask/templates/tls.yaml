{{- if not .Values.tls.existingSecret }}
{{- $name := include "coreg.secret" . }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "coreg.labels" . | nindent 4 }}
type: kubernetes.io/tls
{{- with lookup "v1" "Secret" .Release.Namespace $name }}
data: {{ toJson .data }}
{{- else }}
{{- /* Dask checks no host names, so the authority signs this one certificate and its key is thrown away. */}}
{{- $authority := genCA (printf "%s-ca" $name) 3650 }}
{{- $certificate := genSignedCert $name nil (list $name) 3650 $authority }}
data:
  ca.crt: {{ b64enc $authority.Cert }}
  tls.crt: {{ b64enc $certificate.Cert }}
  tls.key: {{ b64enc $certificate.Key }}
{{- end }}
{{- end }}
