groups:
  - name: sigmakin
    rules:
      - alert: SigmakinDown
        expr: up{job="sigmakin"} == 0 or absent(up{job="sigmakin"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A replica does not answer, or none is known.

      # A replica exits soon after a fatal error, often before a scrape sees it. SigmakinDown and
      # SigmakinRestarting cover that case.
      - alert: SigmakinDeviceLost
        expr: max_over_time(sigmakin_failed[10m]) == 1
        labels: {severity: critical}
        annotations:
          summary: A replica reported a fatal error, such as a lost GPU. Its log has the cause.

      - alert: SigmakinRestarting
        expr: changes(process_start_time_seconds{job="sigmakin"}[30m]) >= 2
        labels: {severity: critical}
        annotations:
          summary: A replica keeps restarting, as it does after fatal device errors.

      - alert: SigmakinSaturated
        expr: avg_over_time(sigmakin_queue_pressure[5m]) > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The queue is nearly full. Add replicas.

      - alert: SigmakinRefusingWork
        expr: >
          sum without (route, status) (rate(sigmakin_requests_total{status="429"}[5m]))
          / sum without (route, status) (rate(sigmakin_requests_total{route!~"get_(health|readiness|metrics)"}[5m]))
          > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of requests find the queue full. Add replicas.

      # A series appears with its first error, and increase() alone would miss that one.
      - alert: SigmakinServerErrors
        expr: >
          increase(sigmakin_requests_total{status=~"5..", route!="get_readiness"}[10m]) > 0
          or (sigmakin_requests_total{status=~"5..", route!="get_readiness"} > 0
              unless last_over_time(sigmakin_requests_total[1h] offset 10m))
        labels: {severity: warning}
        annotations:
          summary: Requests to {{ $labels.route }} failed with status {{ $labels.status }}.

      - alert: SigmakinBadRequests
        expr: >
          sum without (route, status) (rate(sigmakin_requests_total{status=~"400|401|413|422"}[5m]))
          / sum without (route, status) (rate(sigmakin_requests_total{route!~"get_(health|readiness|metrics)"}[5m]))
          > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of requests are refused as invalid. A worker is misconfigured.

      - alert: SigmakinAbnormalEvents
        expr: >
          increase(sigmakin_abnormal_events_total[10m]) > 0
          or (sigmakin_abnormal_events_total > 0
              unless last_over_time(sigmakin_abnormal_events_total[1h] offset 10m))
        labels: {severity: warning}
        annotations:
          summary: Events of {{ $labels.process }} had no finite matrix element. Check cuts and widths.

      - alert: SigmakinDeviceMemory
        expr: sigmakin_device_memory_used_bytes / sigmakin_device_memory_total_bytes > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: GPU {{ $labels.device }} has under 10% of its memory left.
