# A cluster for the Dask Kubernetes operator, under mutual TLS. Set the image, and first make a claim named
# coreg-data and a certificate:
#
#   openssl req -x509 -newkey rsa:3072 -nodes -days 3650 -subj /CN=coreg -keyout tls.key -out tls.crt
#   kubectl create secret tls coreg-tls --cert tls.crt --key tls.key
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: coreg
spec:
  scheduler:
    spec:
      automountServiceAccountToken: false
      securityContext: &pod-security
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - &tls-volume {name: tls, secret: {secretName: coreg-tls}}
        - {name: scratch, emptyDir: {sizeLimit: 1Gi}}
      containers:
        - name: scheduler
          image: &image coreg-dask:0.2.0
          args: [dask, scheduler, --preload=coreg_dask.cluster, --protocol=tls, --port=8786, --no-dashboard,
                 "--dashboard-address=:8787"]
          env:
            - &encryption {name: DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION, value: "True"}
            - &authority {name: DASK_DISTRIBUTED__COMM__TLS__CA_FILE, value: /etc/coreg-tls/tls.crt}
            - {name: DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT, value: /etc/coreg-tls/tls.crt}
            - {name: DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__KEY, value: /etc/coreg-tls/tls.key}
            # Dask's HTTP routes are outside TLS, so only the one for probes is served.
            - {name: DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES, value: "['distributed.http.health']"}
          ports:
            - {name: tcp-comm, containerPort: 8786}
            - {name: http-dashboard, containerPort: 8787}
          readinessProbe: &probe
            httpGet: {path: /health, port: http-dashboard}
            timeoutSeconds: 10
          livenessProbe: &patient-probe
            httpGet: {path: /health, port: http-dashboard}
            periodSeconds: 30
            timeoutSeconds: 20
            failureThreshold: 6
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {cpu: "1", memory: 2Gi}
          securityContext: &container-security
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - &tls-mount {name: tls, mountPath: /etc/coreg-tls, readOnly: true}
            - &scratch-mount {name: scratch, mountPath: /tmp}
    service:
      type: ClusterIP
      selector:
        dask.org/cluster-name: coreg
        dask.org/component: scheduler
      ports:
        - {name: tcp-comm, protocol: TCP, port: 8786, targetPort: tcp-comm}
        - {name: http-dashboard, protocol: TCP, port: 8787, targetPort: http-dashboard}
  worker:
    replicas: 2
    spec:
      automountServiceAccountToken: false
      securityContext: *pod-security
      volumes:
        - *tls-volume
        - {name: scratch, emptyDir: {sizeLimit: 20Gi}}
        - {name: data, persistentVolumeClaim: {claimName: coreg-data}}
      containers:
        - name: worker
          image: *image
          args:
            - dask
            - worker
            - --preload=coreg_dask.cluster
            - --name=$(DASK_WORKER_NAME)
            - --no-nanny
            - --nthreads=2
            - --memory-limit=4GiB
            - --no-dashboard
            - --dashboard-address=:8787
          env:
            # Without this the operator gives the workers a tcp:// address.
            - {name: DASK_SCHEDULER_ADDRESS, value: "tls://coreg-scheduler:8786"}
            - *encryption
            - *authority
            - {name: DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT, value: /etc/coreg-tls/tls.crt}
            - {name: DASK_DISTRIBUTED__COMM__TLS__WORKER__KEY, value: /etc/coreg-tls/tls.key}
            # The worker that conducts a detached run is also a client.
            - {name: DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT, value: /etc/coreg-tls/tls.crt}
            - {name: DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY, value: /etc/coreg-tls/tls.key}
            - {name: DASK_DISTRIBUTED__WORKER__HTTP__ROUTES, value: "['distributed.http.health']"}
            # These workers have nothing to spill, so a pause would only hold up the work.
            - {name: DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE, value: "False"}
          ports:
            - {name: http-dashboard, containerPort: 8787}
          readinessProbe: *probe
          livenessProbe: *patient-probe
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {cpu: "2", memory: 4Gi}
          securityContext: *container-security
          volumeMounts:
            - *tls-mount
            - *scratch-mount
            - {name: data, mountPath: /data}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: coreg
spec:
  podSelector:
    matchLabels: {dask.org/cluster-name: coreg}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {dask.org/cluster-name: coreg}
    # The operator calls this port before it removes a worker.
    - from:
        - namespaceSelector: {}
      ports:
        - {port: 8787}
