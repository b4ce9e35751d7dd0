# serve deploy docker/ray/serve.yaml
proxy_location: EveryNode
http_options:
  host: 0.0.0.0
  port: 8000

applications:
  - name: sigmakin
    import_path: sigmakin_service.ray_serve:application
    runtime_env:
      env_vars:
        # A file on every node. Ray's dashboard shows these variables, so the token itself is not one.
        SIGMAKIN_TOKEN_FILE: /etc/sigmakin/token
        SIGMAKIN_BACKEND: cuda
    deployments:
      - name: sigmakin
        num_replicas: 2
        ray_actor_options: {num_gpus: 1, num_cpus: 4}
        graceful_shutdown_timeout_s: 30
        logging_config: {enable_access_log: false}
