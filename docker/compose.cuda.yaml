# On top of compose.yaml: the service on all of the host's GPUs. It needs the NVIDIA Container Toolkit.
# A GPU before sm_75, such as a V100, needs CUDA=12 under any driver.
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
