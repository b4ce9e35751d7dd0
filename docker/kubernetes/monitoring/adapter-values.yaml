# Values for the prometheus-adapter Helm chart, which hands the queue pressure to the autoscaler.
rules:
  custom:
    - seriesQuery: sigmakin_queue_pressure{namespace!="", pod!=""}
      resources:
        overrides:
          namespace: {resource: namespace}
          pod: {resource: pod}
      metricsQuery: avg by (<<.GroupBy>>) (avg_over_time(<<.Series>>{<<.LabelMatchers>>}[2m]))
