# Scrapes a service that runs with `--listen 6060`.
rule_files:
  - alerts.yml

scrape_configs:
  - job_name: heapsip
    scrape_interval: 15s
    # With --listen-token-file:
    # authorization:
    #   credentials_file: /etc/prometheus/heapsip-token
    static_configs:
      - targets: ["localhost:6060"]
