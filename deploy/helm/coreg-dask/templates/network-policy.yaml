apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "coreg.name" . }}
  labels: {{- include "coreg.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "coreg.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {{- include "coreg.selector" . | nindent 14 }}
    {{- with .Values.networkPolicy.clients }}
    - from: {{ toJson . }}
      ports:
        - {port: dask}
    {{- end }}
