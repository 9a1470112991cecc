apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "coreg.name" . }}-scheduler
  labels: {{- include "coreg.labels" . | nindent 4 }}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "coreg.selector" . | nindent 6 }}
      app.kubernetes.io/component: scheduler
  template:
    metadata:
      labels: {{- include "coreg.labels" . | nindent 8 }}
        app.kubernetes.io/component: scheduler
    spec: {{- include "coreg.pod" (list . "scheduler") | nindent 6 }}
          args:
            - dask
            - scheduler
            - --preload=coreg_dask.cluster
            - --protocol=tls
            - --host={{ .Values.scheduler.host }}
            - --port={{ .Values.scheduler.port }}
            - --no-dashboard
            - --dashboard-address={{ .Values.scheduler.host }}:{{ .Values.scheduler.healthPort }}
          ports:
            - {name: dask, containerPort: {{ .Values.scheduler.port }}}
            - {name: health, containerPort: {{ .Values.scheduler.healthPort }}}
          {{- include "coreg.probes" . | nindent 10 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "coreg.name" . }}-scheduler
  labels: {{- include "coreg.labels" . | nindent 4 }}
spec:
  type: ClusterIP
  selector: {{- include "coreg.selector" . | nindent 4 }}
    app.kubernetes.io/component: scheduler
  ports:
    - {name: dask, port: {{ .Values.scheduler.port }}, targetPort: dask}
