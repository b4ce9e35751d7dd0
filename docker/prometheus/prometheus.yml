global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: sigmakin
    authorization:
      credentials_file: /run/secrets/sigmakin_token
    static_configs:
      - targets: [sigmakin:8000]
