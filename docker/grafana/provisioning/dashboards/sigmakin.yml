apiVersion: 1
providers:
  - name: sigmakin
    type: file
    options:
      path: /etc/grafana/dashboards
