# A cluster for the Dask operator (https://kubernetes.dask.org). Set the image in both places, then:
#
#   kubectl create secret generic dkalign-storage --from-env-file=storage.env  # AWS_ACCESS_KEY_ID=...
#   kubectl apply -f cluster/kubernetes.yaml
#   kubectl port-forward service/dkalign-scheduler 8786 &
#   dkalign submit fit s3://bucket/source.zarr s3://bucket/target.zarr -o s3://bucket/model.zarr \
#       --scheduler tcp://127.0.0.1:8786
#
# Pods share no disk, so data and models live in an object store.
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: dkalign
spec:
  scheduler:
    spec:
      containers:
        - name: scheduler
          image: REGISTRY/dkalign:0.2.0
          args: [dask, scheduler]
          ports:
            - {name: tcp-comm, containerPort: 8786, protocol: TCP}
            - {name: http-dashboard, containerPort: 8787, protocol: TCP}
          readinessProbe:
            httpGet: {port: http-dashboard, path: /health}
          resources:
            requests: {cpu: "1", memory: 2Gi}
    service:
      type: ClusterIP
      selector:
        dask.org/cluster-name: dkalign
        dask.org/component: scheduler
      ports:
        - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
        - {name: http-dashboard, port: 8787, targetPort: http-dashboard, protocol: TCP}
  worker:
    replicas: 4
    spec:
      containers:
        - name: worker
          image: REGISTRY/dkalign:0.2.0
          # The operator sets DASK_WORKER_NAME and DASK_SCHEDULER_ADDRESS.
          args: [dask, worker, --name, $(DASK_WORKER_NAME), --nthreads, "1", --memory-limit, 3GiB]
          envFrom:
            - secretRef: {name: dkalign-storage, optional: true}
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {memory: 4Gi}
---
# Whoever reaches a scheduler or a worker can run code on it, so admit only the cluster's own pods
# and the operator. Port forwarding does not pass through this policy.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: dkalign
spec:
  podSelector:
    matchLabels: {dask.org/cluster-name: dkalign}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {dask.org/cluster-name: dkalign}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: dask-operator}
