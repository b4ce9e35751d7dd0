# The service on a CPU, with Prometheus and Grafana. Add `-f compose.cuda.yaml` for GPUs.
name: sigmakin

services:
  sigmakin:
    image: sigmakin:cpu
    build:
      context: ..
      dockerfile: docker/Dockerfile
    environment:
      SIGMAKIN_TOKEN: ${SIGMAKIN_TOKEN:?set it to the bearer token that workers will send}
    ports:
      - ${SIGMAKIN_PUBLISH:-127.0.0.1:8000}:8000
    volumes:
      - cache:/var/cache/sigmakin
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]
    stop_grace_period: 40s # longer than --drain-timeout
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    secrets: [sigmakin_token]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it to a password for Grafana's admin}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/sigmakin.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports:
      - 127.0.0.1:3000:3000
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    depends_on: [prometheus]
    restart: unless-stopped

secrets:
  sigmakin_token:
    environment: SIGMAKIN_TOKEN

volumes:
  cache:
  prometheus:
  grafana:
