# On top of compose.yaml: the service on all of the host's GPUs. It needs the NVIDIA Container Toolkit.
services:
  sigmakin:
    image: sigmakin:${SIGMAKIN_FLAVOUR:-cuda13}
    build:
      args:
        FLAVOUR: ${SIGMAKIN_FLAVOUR:-cuda13}
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]
