# Build from the repository's root:
#   docker build -f docker/Dockerfile -t sigmakin:cpu .
#   docker build -f docker/Dockerfile -t sigmakin:cuda13 --build-arg CUDA=13 .
ARG BASE=debian:12.12-slim
# 12 or 13; empty for the CPU image. A GPU before sm_75, such as a V100, needs 12 under any driver.
ARG CUDA=""

FROM ${BASE} AS python
RUN apt-get update \
    && apt-get install -y --no-install-recommends python3 \
    && rm -rf /var/lib/apt/lists/*

FROM python AS build
RUN apt-get update && apt-get install -y --no-install-recommends python3-venv
RUN python3 -m venv /opt/sigmakin
ENV PATH=/opt/sigmakin/bin:$PATH PIP_NO_CACHE_DIR=1
ARG CUDA
ARG FLAVOUR=${CUDA:+cuda$CUDA}
COPY docker/requirements/${FLAVOUR:-cpu}.txt /requirements.txt
RUN pip install --no-deps --only-binary :all: -r /requirements.txt
COPY . /source
RUN pip install --no-deps /source && pip check

FROM python
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /tmp sigmakin \
    && install -d -o sigmakin -g sigmakin /var/cache/sigmakin
COPY --from=build /opt/sigmakin /opt/sigmakin
ENV PATH=/opt/sigmakin/bin:$PATH \
    SIGMAKIN_CACHE_DIR=/var/cache/sigmakin \
    SIGMAKIN_HOST=0.0.0.0 \
    SIGMAKIN_PORT=8000
# NVRTC comes in a wheel and the driver from the host, so no CUDA base image is needed.
ARG CUDA
ENV SIGMAKIN_BACKEND=${CUDA:+cuda} \
    NVIDIA_VISIBLE_DEVICES=${CUDA:+all} \
    NVIDIA_DRIVER_CAPABILITIES=${CUDA:+compute,utility}
USER 10001:10001

# Processes to compile into the image, separated by ';', and the GPU architecture to compile them for.
ARG PROCESSES=""
ARG ARCH=""
RUN set -f; IFS=';'; [ -z "$PROCESSES" ] || sigmakin compile ${ARCH:+"--arch=$ARCH"} -- $PROCESSES
ENV SIGMAKIN_PRELOAD=$PROCESSES

VOLUME /var/cache/sigmakin
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=10m CMD ["python3", "-c", "import http.client as h, os; c = h.HTTPConnection('127.0.0.1', int(os.environ['SIGMAKIN_PORT'])); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["sigmakin"]
CMD ["serve"]
