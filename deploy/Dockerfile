# eligo's image, built from the root of the checkout. ELIGO_CUDA=1 gives the one for GPUs.
#
#   docker build --file deploy/Dockerfile --tag eligo:0.1.0 .
#
# Each step is a script, so that tests/packaging/test_image.py can run it without an engine.

FROM mambaorg/micromamba:2.3.2 AS build
ARG ELIGO_CUDA=0
USER root
COPY . /source
RUN --mount=type=cache,target=/cache,sharing=locked \
    ELIGO_CACHE=/cache MAMBA_ROOT_PREFIX=/cache/mamba /source/deploy/docker/build.sh /opt/eligo

FROM debian:12.11-slim
COPY --from=build /opt/eligo /opt/eligo
RUN /opt/eligo/libexec/eligo/prepare.sh
ENV PATH=/opt/eligo/bin:/usr/local/bin:/usr/sbin:/usr/bin
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001:10001
WORKDIR /home/eligo
EXPOSE 7470 9470
ENTRYPOINT ["eligo"]
