# UNTESTED: this image has never been built or run. Build it from the repository's root:
#   docker build --file deploy/Dockerfile --tag conferra .
FROM python:3.11-slim-bookworm AS build
RUN python -m venv /opt/conferra
COPY . /source
RUN /opt/conferra/bin/pip install --no-cache-dir --constraint /source/constraints.txt "/source[portal,cluster]"

FROM python:3.11-slim-bookworm
# A new volume takes its owner and mode from this folder.
RUN useradd --uid 10001 --home-dir /var/lib/conferra conferra \
    && install --directory --owner conferra --group conferra --mode 700 /var/lib/conferra
COPY --from=build /opt/conferra /opt/conferra
ENV PATH=/opt/conferra/bin:$PATH CONFERRA_HOME=/var/lib/conferra
USER 10001
WORKDIR /var/lib/conferra
VOLUME /var/lib/conferra
EXPOSE 8000
CMD ["conferra", "serve", "--host", "0.0.0.0"]
