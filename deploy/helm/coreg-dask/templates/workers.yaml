apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "coreg.name" . }}-worker
  labels: {{- include "coreg.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.worker.replicas }}
  selector:
    matchLabels: {{- include "coreg.selector" . | nindent 6 }}
      app.kubernetes.io/component: worker
  template:
    metadata:
      labels: {{- include "coreg.labels" . | nindent 8 }}
        app.kubernetes.io/component: worker
    spec:
      nodeSelector: {{ toJson .Values.worker.nodeSelector }}
      tolerations: {{ toJson .Values.worker.tolerations }}
      {{- include "coreg.pod" (list . "worker") | nindent 6 }}
          args:
            - dask
            - worker
            - --preload=coreg_dask.cluster
            - {{ include "coreg.address" . }}
            - --host=$(POD_IP)
            - --no-nanny
            - --nthreads={{ .Values.worker.threads }}
            - --memory-limit=$(MEMORY_LIMIT)
            - --no-dashboard
            - --dashboard-address=$(POD_IP):{{ .Values.worker.healthPort }}
          ports:
            - {name: health, containerPort: {{ .Values.worker.healthPort }}}
          {{- include "coreg.probes" . | nindent 10 }}
