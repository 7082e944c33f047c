# Once the control hosts are ready:
#   kubectl exec roost-control-0 -- roost worker add pods --reusable \
#     | kubectl create secret generic roost-token --from-file=token=/dev/stdin
apiVersion: apps/v1
kind: Deployment
metadata:
  name: roost-worker
spec:
  replicas: 3
  selector:
    matchLabels: {app: roost-worker}
  template:
    metadata:
      labels: {app: roost-worker}
    spec:
      automountServiceAccountToken: false
      # SIGTERM lets its jobs finish.
      terminationGracePeriodSeconds: 604800
      containers:
        - name: roost
          image: roost
          imagePullPolicy: IfNotPresent
          args: [roost-worker, --cpus=$(CPUS), --memory=$(MEMORY_MB)]
          env:
            - {name: ROOST_TOKEN_FILE, value: /root/enrol/token}
            - name: CPUS
              valueFrom:
                resourceFieldRef: {resource: requests.cpu}
            - name: MEMORY_MB
              valueFrom:
                resourceFieldRef: {resource: requests.memory, divisor: 1Mi}
          resources:
            requests: {cpu: 4, memory: 8Gi}
            # Above the request, which is all offered to jobs.
            limits: {memory: 9Gi}
          readinessProbe:
            exec:
              command: [roost, ps, --check]
            timeoutSeconds: 20
          securityContext:
            runAsUser: 0
          volumeMounts:
            - {name: token, mountPath: /root/enrol, readOnly: true}
            # So that a container that is restarted keeps its identity and its results.
            - {name: state, mountPath: /root/.local}
            - {name: sandboxes, mountPath: /var/lib/roost}
      volumes:
        - name: token
          secret: {secretName: roost-token, defaultMode: 0400}
        - {name: state, emptyDir: {}}
        - {name: sandboxes, emptyDir: {}}
