# A Dask cluster over mutual TLS, for the Dask operator. docs/how-to/clusters.md creates its secrets.
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: itl
spec:
  scheduler:
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, fsGroup: 1000}
      containers:
        - name: scheduler
          image: itl-dist:local
          args: [with-tls.sh, /tls, dask, scheduler, --protocol, tls, --no-dashboard]
          ports:
            - {name: tcp-comm, containerPort: 8786, protocol: TCP}
            - {name: http-dashboard, containerPort: 8787, protocol: TCP}
          readinessProbe:
            httpGet: {port: http-dashboard, path: /health}
          resources:
            requests: {cpu: "1", memory: 2Gi}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: itl-tls-scheduler, defaultMode: 288} # 0440
    service:
      type: ClusterIP
      selector:
        dask.org/cluster-name: itl
        dask.org/component: scheduler
      ports:
        - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
        - {name: http-dashboard, port: 8787, targetPort: http-dashboard, protocol: TCP}
  worker:
    replicas: 2
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, fsGroup: 1000}
      containers:
        - name: worker
          image: itl-dist:local
          args:
            - with-tls.sh
            - /tls
            - dask
            - worker
            - --name=$(DASK_WORKER_NAME)
            - --nthreads=4 # As many as the requested CPUs. Up to 8 pay.
            - --memory-limit=15GiB
            - --local-directory=/scratch
            - --no-dashboard
            - --dashboard-address=127.0.0.1:0
          env:
            # The operator's own value starts with tcp://.
            - {name: DASK_SCHEDULER_ADDRESS, value: "tls://itl-scheduler:8786"}
          envFrom:
            - secretRef: {name: itl-storage, optional: true}
          resources:
            requests: {cpu: "4", memory: 16Gi, ephemeral-storage: 40Gi}
            limits: {memory: 16Gi}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
            - {name: scratch, mountPath: /scratch}
      volumes:
        - name: tls
          secret: {secretName: itl-tls-worker, defaultMode: 288}
        - name: scratch
          emptyDir: {}
