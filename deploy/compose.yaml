# UNTESTED: these containers have never been started. docs/deployment.md says what goes in .env and tls/.
name: conferra

x-portal: &portal
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  environment:
    CONFERRA_URL: ${CONFERRA_URL:?the https address of the portal}
    CONFERRA_SECRET_KEY: ${CONFERRA_SECRET_KEY:?make one with openssl rand -hex 32}
    DATABASE_URL: postgresql://conferra:${POSTGRES_PASSWORD:?make one with openssl rand -hex 32}@postgres/conferra
    REDIS_URL: redis://redis/0
    FORWARDED_ALLOW_IPS: 172.30.80.2
    CONFERRA_LOG_JSON: "1"
  # The portal's other variables may go there too.
  env_file: .env
  volumes:
    - home:/var/lib/conferra
  networks: [front, services]
  depends_on:
    postgres: { condition: service_healthy }
    redis: { condition: service_healthy }
  deploy: { replicas: 2 }
  restart: unless-stopped
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  proxy:
    image: nginx:stable
    # The name `web` stands for all its replicas, as they are when nginx starts.
    command:
      - sh
      - -c
      - >-
        sed -e s/127.0.0.1:8000/web:8000/ -e s,/var/log/nginx/conferra.log,/dev/stdout, /conferra.conf
        > /etc/nginx/conf.d/default.conf && exec nginx -g 'daemon off;'
    ports: ["80:80", "443:443"]
    volumes:
      - ./nginx.conf:/conferra.conf:ro
      - ./tls:/etc/conferra:ro
    networks:
      front: { ipv4_address: 172.30.80.2 }
    depends_on:
      web: { condition: service_healthy, restart: true }
    restart: unless-stopped

  web:
    <<: *portal
    healthcheck:
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:8000/health/ready')"]
      interval: 10s
      start_period: 2m

  worker:
    <<: *portal
    command: [conferra, worker]

  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: conferra
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    # By default it logs a statement that fails, with its values.
    command: [postgres, -c, log_min_error_statement=panic, -c, log_error_verbosity=terse]
    volumes:
      - database:/var/lib/postgresql/data
    networks: [services]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, conferra]
      interval: 5s
    restart: unless-stopped

  redis:
    image: redis:7.2
    # It holds only hints and counts.
    command: [redis-server, --save, ""]
    networks: [services]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s
    restart: unless-stopped

networks:
  front:
    ipam:
      config:
        # No other container can be given the proxy's address, which the portal trusts.
        - { subnet: 172.30.80.0/24, ip_range: 172.30.80.128/25 }
  services:
    internal: true

volumes:
  home:
  database:
