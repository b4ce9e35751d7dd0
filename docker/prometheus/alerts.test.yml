# promtool test rules docker/prometheus/alerts.test.yml
# Each case compares all firing alerts, so it also shows that no other fires.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a busy, healthy replica that was restarted once
    interval: 1m
    input_series:
      - &up {series: 'up{job="sigmakin"}', values: 1x40}
      - {series: sigmakin_failed, values: 0x40}
      - {series: sigmakin_queue_pressure, values: 0.5x10 1 0.5x28}
      - {series: 'process_start_time_seconds{job="sigmakin"}', values: 1x10 2x29}
      - &answered {series: 'sigmakin_requests_total{route="unweight", status="200"}', values: 0+900x40}
      - {series: 'sigmakin_requests_total{route="unweight", status="429"}', values: 0+10x40}
      - {series: 'sigmakin_requests_total{route="get_readiness", status="503"}', values: 0+1x40}
      - {series: 'sigmakin_abnormal_events_total{process="g g > g g"}', values: 0x40}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[40m])', eval_time: 40m, exp_samples: []}

  - name: a replica reports a lost device and exits
    interval: 1m
    input_series:
      - {series: 'up{job="sigmakin"}', values: 1 1 1 0x20}
      - {series: sigmakin_failed, values: 0 0 1 stale}
    promql_expr_test:
      - expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples: [&lost {labels: '{alertname="SigmakinDeviceLost"}', value: 1}]
      - expr: *firing
        eval_time: 6m
        exp_samples: [*lost, &down {labels: '{alertname="SigmakinDown"}', value: 1}]

  - name: no replica is known
    interval: 1m
    promql_expr_test:
      - {expr: *firing, eval_time: 3m, exp_samples: [*down]}

  - name: restarts between scrapes
    interval: 1m
    input_series:
      - *up
      - {series: 'process_start_time_seconds{job="sigmakin"}', values: 1x4 2x4 3x4}
    promql_expr_test:
      - {expr: *firing, eval_time: 12m, exp_samples: [{labels: '{alertname="SigmakinRestarting"}', value: 1}]}

  - name: overload
    interval: 1m
    input_series:
      - *up
      - *answered
      - {series: sigmakin_queue_pressure, values: 0.95x40}
      - {series: 'sigmakin_requests_total{route="unweight", status="429"}', values: 0+100x40}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m, exp_samples: []}
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="SigmakinSaturated"}', value: 1}
          - {labels: '{alertname="SigmakinRefusingWork"}', value: 1}

  - name: a worker that sends bad batches
    interval: 1m
    input_series:
      - *up
      - *answered
      - {series: 'sigmakin_requests_total{route="unweight", status="422"}', values: 0+100x40}
    promql_expr_test:
      - {expr: *firing, eval_time: 20m, exp_samples: [{labels: '{alertname="SigmakinBadRequests"}', value: 1}]}

  - name: first and later errors and abnormal events
    interval: 1m
    input_series:
      - *up
      - {series: 'sigmakin_requests_total{route="unweight", status="500"}', values: _x5 1x24 2x9}
      - {series: 'sigmakin_abnormal_events_total{process="g g > g g"}', values: _x5 3x24 4x9}
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples: &both
          - {labels: '{alertname="SigmakinServerErrors"}', value: 1}
          - {labels: '{alertname="SigmakinAbnormalEvents"}', value: 1}
      - {expr: *firing, eval_time: 20m, exp_samples: []}
      - {expr: *firing, eval_time: 32m, exp_samples: *both}

  - name: one of two GPUs is nearly full
    interval: 1m
    input_series:
      - *up
      - {series: 'sigmakin_device_memory_used_bytes{device="0"}', values: 10x40}
      - {series: 'sigmakin_device_memory_used_bytes{device="1"}', values: 76x40}
      - {series: 'sigmakin_device_memory_total_bytes{device="0"}', values: 80x40}
      - {series: 'sigmakin_device_memory_total_bytes{device="1"}', values: 80x40}
    alert_rule_test:
      - alertname: SigmakinDeviceMemory
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, device: "1"}
            exp_annotations: {summary: GPU 1 has under 10% of its memory left.}
