# On top of compose.yaml: the service on all of the host's GPUs. It needs the NVIDIA Container Toolkit.
services:
  sigmakin:
    image: sigmakin:cuda${CUDA:-13}
    build:
      args:
        CUDA: ${CUDA:-13}
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]
