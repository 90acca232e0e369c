# Parca scrapes a service that runs with `--listen 6060`.
# Untried: written against Parca's source, and never run.
object_storage:
  bucket:
    type: FILESYSTEM
    config:
      directory: ./data

scrape_configs:
  - job_name: server
    scrape_interval: 10s
    # With --listen-token-file:
    # bearer_token_file: /etc/parca/heapsip-token
    static_configs:
      - targets: ["localhost:6060"]
    profiling_config:
      pprof_config:
        memory: {enabled: true}
        process_cpu: {enabled: false}
        goroutine: {enabled: false}
        block: {enabled: false}
        mutex: {enabled: false}
