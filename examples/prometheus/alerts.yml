groups:
  - name: heapsip
    rules:
      # One collector is taken to serve one cgroup. RSS stands for its use, because the cgroup's own figure includes
      # page cache, which sits near the limit in a healthy service.
      - alert: HeapsipMemoryLimitWithinSixHours
        expr: |
          (min without (program, pid) (heapsip_memory_limit_bytes) - sum without (program, pid) (heapsip_rss_bytes))
            / (sum without (program, pid) (heapsip_leak_bytes_per_second) > 0)
            < 6 * 3600
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} leaks, and will reach its memory limit in {{ $value | humanizeDuration }}"

      - alert: HeapsipCannotWriteProfiles
        expr: increase(heapsip_failed_writes_total[15m]) > 0
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.instance }} cannot write its heap profiles"
