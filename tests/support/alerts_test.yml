rule_files:
  - ../../examples/prometheus/alerts.yml

tests:
  # Each instance has 1 GB left, but for `unlimited` and `full`. Two workers leak enough only together.
  - interval: 1m
    input_series:
      - {series: 'heapsip_memory_limit_bytes{instance="soon",pid="1"}', values: 3e9+0x30}
      - {series: 'heapsip_memory_limit_bytes{instance="soon",pid="2"}', values: 3e9+0x30}
      - {series: 'heapsip_rss_bytes{instance="soon",pid="1"}', values: 1e9+0x30}
      - {series: 'heapsip_rss_bytes{instance="soon",pid="2"}', values: 1e9+0x30}
      - {series: 'heapsip_leak_bytes_per_second{instance="soon",pid="1"}', values: 25000+0x30}
      - {series: 'heapsip_leak_bytes_per_second{instance="soon",pid="2"}', values: 25000+0x30}
      - {series: 'heapsip_memory_limit_bytes{instance="later",pid="1"}', values: 2e9+0x30}
      - {series: 'heapsip_rss_bytes{instance="later",pid="1"}', values: 1e9+0x30}
      - {series: 'heapsip_leak_bytes_per_second{instance="later",pid="1"}', values: 45000+0x30}
      - {series: 'heapsip_rss_bytes{instance="unlimited",pid="1"}', values: 1e9+0x30}
      - {series: 'heapsip_leak_bytes_per_second{instance="unlimited",pid="1"}', values: 1e6+0x30}
      - {series: 'heapsip_memory_limit_bytes{instance="full",pid="1"}', values: 1e9+0x30}
      - {series: 'heapsip_rss_bytes{instance="full",pid="1"}', values: 1.1e9+0x30}
      - {series: 'heapsip_leak_bytes_per_second{instance="full",pid="1"}', values: 0+0x30}
      - {series: 'heapsip_failed_writes_total{instance="soon"}', values: 0+0x30}
      - {series: 'heapsip_failed_writes_total{instance="full"}', values: 0+0x10 1+1x20}
    alert_rule_test:
      - {eval_time: 5m, alertname: HeapsipMemoryLimitWithinSixHours, exp_alerts: []}
      - eval_time: 15m
        alertname: HeapsipMemoryLimitWithinSixHours
        exp_alerts:
          - exp_labels: {instance: soon, severity: warning}
            exp_annotations: {summary: "soon leaks, and will reach its memory limit in 5h 33m 20s"}
      - eval_time: 15m
        alertname: HeapsipCannotWriteProfiles
        exp_alerts:
          - exp_labels: {instance: full, severity: info}
            exp_annotations: {summary: full cannot write its heap profiles}
