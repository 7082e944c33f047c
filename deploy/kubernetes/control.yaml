# Three control hosts. First:
#   head -c 32 /dev/urandom | kubectl create secret generic roost-key --from-file=pool.key=/dev/stdin
apiVersion: v1
kind: Service
metadata:
  name: roost
spec:
  clusterIP: None
  # They must find each other in order to become ready.
  publishNotReadyAddresses: true
  selector: {app: roost-control}
  ports:
    - {name: members, port: 4222}
    - {name: peers, port: 6222}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: roost-control
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: roost-control}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: roost-control
spec:
  serviceName: roost
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: roost-control}
  template:
    metadata:
      labels: {app: roost-control}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 300
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: roost-control}
      containers:
        - name: roost
          image: roost
          imagePullPolicy: IfNotPresent
          args:
            - roost-control
            - --advertise=$(POD).roost
            - --key=/key/pool.key
            - --peers
            - roost-control-0.roost
            - roost-control-1.roost
            - roost-control-2.roost
          env:
            - name: POD
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          readinessProbe:
            exec:
              command: [roost, ps, --check]
            timeoutSeconds: 20
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: pool, mountPath: /home/roost}
            - {name: key, mountPath: /key, readOnly: true}
      volumes:
        - name: key
          secret: {secretName: roost-key, defaultMode: 0440}
  volumeClaimTemplates:
    - metadata:
        name: pool
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
