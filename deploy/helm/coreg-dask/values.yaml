image:
  # Build it from deploy/Dockerfile, and push it where the cluster can pull it.
  repository: coreg-dask
  # By default the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

storage:
  # A ReadWriteMany PersistentVolumeClaim with studies and results. Workers and the analysis mount it at /data.
  existingClaim: ""
  # A Secret whose keys become their environment: AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_ENDPOINT_URL.
  s3Secret: ""

# Who the containers run as. They have to be able to write the claim, whose ownership is left as it is.
user: 10001
group: 10001

tls:
  # A Secret with ca.crt, tls.crt and tls.key, from an authority that signs for this cluster alone.
  # By default the chart makes one, and keeps it through upgrades.
  existingSecret: ""

networkPolicy:
  # Peers, besides this release's pods, that may reach the scheduler. They still need the certificate.
  # For example: [{podSelector: {matchLabels: {app: jupyterhub}}}]
  clients: []

scheduler:
  # All of the pod's interfaces, since `kubectl port-forward` arrives on its loopback.
  host: 0.0.0.0
  port: 8786
  healthPort: 8787
  resources:
    requests: {cpu: 500m, memory: 1Gi}
    limits: {cpu: "1", memory: 2Gi}

worker:
  replicas: 2
  threads: 2
  healthPort: 8788
  # Room for views that do not fit in memory.
  scratch: 20Gi
  resources:
    requests: {cpu: "2", memory: 4Gi}
    limits: {cpu: "2", memory: 4Gi}
  nodeSelector: {}
  tolerations: []

analysis:
  # The arguments of `coreg-dask run`. With none, there is no Job.
  # For example: [/data/study.zarr, -o, /data/results, --outcome, score]
  args: []
  # Each retry resumes the run. Six outlast the minute after which a killed pod's run counts as dead.
  backoffLimit: 6
  resources:
    requests: {cpu: 500m, memory: 2Gi}
    limits: {cpu: "2", memory: 4Gi}
