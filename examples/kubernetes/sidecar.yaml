# The collector as a sidecar, so that the final profile is written even if the whole application container is killed.
# `heapsip` is the image of ../docker/Dockerfile. It needs Kubernetes 1.29 or later, and a secret:
#   kubectl create secret generic heapsip --from-literal=token=TOKEN
# It has run under `podman kube play`, but never in a cluster.
apiVersion: v1
kind: Pod
metadata:
  name: server
spec:
  # Lets the collector, as the same user, read the application's binaries, RSS and memory limit.
  shareProcessNamespace: true
  securityContext:
    runAsUser: 1000
    runAsGroup: 1000
    fsGroup: 1000
  initContainers:
    - name: copy-library
      image: heapsip
      command: [cp, /usr/local/lib/libheapsip.so, /heapsip/]
      volumeMounts:
        - {name: library, mountPath: /heapsip}
    - name: collector
      image: heapsip
      restartPolicy: Always
      command: [heapsip, collect, --stay, --listen, ":6060", --listen-token-file, /secret/token]
      env:
        - {name: HEAPSIP_OUT, value: /profiles/heapsip}
        - {name: HEAPSIP_LEDGERS, value: /ledgers/heapsip}
      ports:
        - {name: pprof, containerPort: 6060}
      volumeMounts:
        - {name: ledgers, mountPath: /ledgers}
        - {name: profiles, mountPath: /profiles}
        - {name: secret, mountPath: /secret, readOnly: true}
  containers:
    - name: server
      image: your-server
      env:
        - {name: LD_PRELOAD, value: /heapsip/libheapsip.so}
        - {name: HEAPSIP_COLLECTOR, value: none}
        - {name: HEAPSIP_OUT, value: /profiles/heapsip}
        - {name: HEAPSIP_LEDGERS, value: /ledgers/heapsip}
      resources:
        limits: {memory: 1Gi}
      volumeMounts:
        - {name: library, mountPath: /heapsip, readOnly: true}
        - {name: ledgers, mountPath: /ledgers}
  volumes:
    - {name: library, emptyDir: {}}
    - {name: ledgers, emptyDir: {medium: Memory}}
    - {name: profiles, emptyDir: {}}
    - {name: secret, secret: {secretName: heapsip}}
