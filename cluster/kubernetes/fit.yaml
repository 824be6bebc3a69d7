# One fit on the cluster of cluster.yaml. A pod that is started again resumes from its checkpoint.
apiVersion: batch/v1
kind: Job
metadata:
  name: itl-fit
spec:
  backoffLimit: 3
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, fsGroup: 1000}
      containers:
        - name: fit
          image: itl-dist:local
          args:
            - with-tls.sh
            - /tls
            - itl
            - fit
            - s3://bucket/flights/
            - --target=delay
            - --out=s3://bucket/delay.zarr
            - --staging=s3://bucket/staging/
            - --scheduler=tls://itl-scheduler:8786
          envFrom:
            - secretRef: {name: itl-storage, optional: true}
          resources:
            requests: {cpu: "2", memory: 4Gi}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: itl-tls-client, defaultMode: 288} # 0440
