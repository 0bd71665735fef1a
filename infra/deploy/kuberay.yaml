# The search for DeBERTa-xxlarge on four GPUs, as a KubeRay job. See docs/deployment.md.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: mvpqa
spec:
  # Every node mounts it, so its storage class must allow that, and file locks.
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 200Gi}
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: mvpqa-search
spec:
  entrypoint: mvp tune search-deberta-xxlarge-obqa
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token}  # KubeRay generates the token and gives it to every Ray container.
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"  # It runs the search and no trial.
      template:
        spec:
          securityContext: &user {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000}
          volumes: &volumes
            - {name: data, persistentVolumeClaim: {claimName: mvpqa}}
          containers:
            - name: head
              image: &image mvpqa:0.1.0  # Replace it with the one that you have pushed.
              env: &settings
                - {name: MVP_CACHE_GB, value: "90"}
              envFrom: &secret
                - secretRef: {name: mvpqa}  # MLFLOW_TRACKING_URI, MVP_FEAST_REGISTRY and PGPASSWORD.
              volumeMounts: &mounts
                - {name: data, mountPath: /data}
              resources:
                limits: {cpu: "4", memory: 24Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 4
        minReplicas: 4
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            securityContext: *user
            volumes: *volumes
            containers:
              - name: worker
                image: *image
                env: *settings
                envFrom: *secret  # Trials read Feast's registry.
                volumeMounts: *mounts
                resources:
                  limits: {cpu: "4", memory: 32Gi, nvidia.com/gpu: "1"}
