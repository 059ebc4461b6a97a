# Prometheus alerts for `memcreep --listen`. Add this file to `rule_files`.
groups:
  - name: memcreep
    rules:
      - alert: MemcreepMemoryRunsOut
        expr: memcreep_time_left_seconds < 2 * 3600
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ $labels.memory }} memory on {{ $labels.instance }} may be full in
            {{ $value | humanizeDuration }}
      - alert: MemcreepLeak
        expr: memcreep_site_alarm == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.kind }} at {{ $labels.site }} on {{ $labels.instance }}"
