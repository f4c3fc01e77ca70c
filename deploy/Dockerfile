# eligo's image, built from the root of the checkout. ELIGO_CUDA=1 gives the one for GPUs.
#
#   docker build --platform linux/amd64 --file deploy/Dockerfile --tag eligo:0.1.0 .
#
# Both stages name the same Debian release. tests/packaging/test_image.py builds this file.

FROM mambaorg/micromamba:2.3.2-debian12-slim AS build
ARG ELIGO_CUDA=0
# A builder that can mount its host's cache reuses what is compiled there if these match the host's.
ARG ELIGO_CACHE=/cache
ARG ELIGO_WERROR=0
ARG SOURCE=/source
USER root
COPY . $SOURCE
RUN --mount=type=cache,target=/cache,sharing=locked \
    MAMBA_ROOT_PREFIX="$ELIGO_CACHE/mamba" "$SOURCE/deploy/docker/build.sh" /opt/eligo

FROM debian:12.11-slim
COPY --from=build /opt/eligo /opt/eligo
RUN /opt/eligo/libexec/eligo/prepare.sh
ENV PATH=/opt/eligo/bin:/usr/local/bin:/usr/sbin:/usr/bin
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001:10001
WORKDIR /home/eligo
EXPOSE 7470 9470
# tini reaps the processes that an environment leaves behind. Under another init it would warn in vain.
ENV TINI_VERBOSITY=0
ENTRYPOINT ["tini", "--", "eligo"]
