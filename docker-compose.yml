# A coordinator, workers, Prometheus and Grafana on one host. See docs/deploy.md. The variables that
# this file reads belong in .env, where every `docker compose` command finds the same values.
name: eligo

x-eligo: &eligo
  image: eligo:0.1.0
  pull_policy: never # It is built here.
  platform: linux/amd64 # Other machines emulate it.
  init: true # The services replace the image's entry point, and with it the image's init.
  restart: unless-stopped
  stop_grace_period: 30s # For the last checkpoints.
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: &logging
    driver: local # It rotates.
  environment: &direct
    # Compose gives containers the user's HTTP proxy, which cannot reach the services.
    no_grpc_proxy: server
    # They need no TLS, since they have a network of their own and publish their ports on loopback.
    ELIGO_PRIVATE_NETWORK: "1"

x-worker: &worker
  <<: *eligo
  environment:
    <<: *direct
    ELIGO_SERVER: server:7470
    # Gymnasium's own tasks, and then yours. `gymnasium:*` would let a job import any module.
    ELIGO_ALLOW_ENV: >-
      gymnasium:Acrobot-v? gymnasium:CartPole-v? gymnasium:MountainCar-v?
      gymnasium:MountainCarContinuous-v? gymnasium:Pendulum-v? gymnasium:Blackjack-v?
      gymnasium:CliffWalking-v? gymnasium:CliffWalkingSlippery-v? gymnasium:FrozenLake-v?
      gymnasium:FrozenLake8x8-v? gymnasium:Taxi-v? gymnasium:BipedalWalker-v?
      gymnasium:BipedalWalkerHardcore-v? gymnasium:CarRacing-v? gymnasium:LunarLander-v?
      gymnasium:LunarLanderContinuous-v? gymnasium:Ant-v? gymnasium:HalfCheetah-v?
      gymnasium:Hopper-v? gymnasium:Humanoid-v? gymnasium:HumanoidStandup-v?
      gymnasium:InvertedDoublePendulum-v? gymnasium:InvertedPendulum-v? gymnasium:Pusher-v?
      gymnasium:Reacher-v? gymnasium:Swimmer-v? gymnasium:Walker2d-v?
      ${ELIGO_ALLOW_ENV:-}
  volumes:
    - worker-token:/run/eligo/worker:ro
  depends_on:
    server: {condition: service_healthy}
  healthcheck:
    test: [CMD, eligo-worker-ready, "localhost:9470"]
    interval: 10s
    timeout: 5s
    start_period: 30s

services:
  # Each secret has a volume of its own, so that a service sees only those it needs.
  tokens:
    <<: *eligo
    restart: "no"
    entrypoint:
      - eligo-make-tokens
      - /run/eligo/client/token
      - /run/eligo/worker/token
      - /run/eligo/grafana/password
    volumes:
      - client-token:/run/eligo/client
      - worker-token:/run/eligo/worker
      - grafana-password:/run/eligo/grafana

  # The fixed flags are in `entrypoint`, which leaves `command` for yours.
  server:
    <<: *eligo
    build:
      context: .
      dockerfile: deploy/Dockerfile
    entrypoint:
      - eligo
      - server
      - --state-dir=/var/lib/eligo
      - --listen=0.0.0.0:7470
      - --metrics-listen=0.0.0.0:9470
      - --token-file=/run/eligo/client/token
      - --worker-token-file=/run/eligo/worker/token
    ports:
      - 127.0.0.1:7470:7470
    volumes:
      - state:/var/lib/eligo
      - client-token:/run/eligo/client:ro
      - worker-token:/run/eligo/worker:ro
    depends_on:
      tokens: {condition: service_completed_successfully}
    healthcheck:
      test: [CMD, eligo, workers, "--server=localhost:7470", --token-file=/run/eligo/client/token]
      interval: 10s
      timeout: 5s
      start_period: 30s

  worker:
    <<: *worker
    scale: ${ELIGO_WORKERS:-2}
    entrypoint:
      - eligo
      - worker
      - --threads=${ELIGO_WORKER_THREADS:-2}
      - --metrics-listen=0.0.0.0:9470
      - --token-file=/run/eligo/worker/token

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    image: eligo:0.1.0-cuda
    build:
      context: .
      dockerfile: deploy/Dockerfile
      args: {ELIGO_CUDA: "1"}
    entrypoint:
      - eligo
      - worker
      - --device=cuda:0 # The only GPU that the container sees.
      - --metrics-listen=0.0.0.0:9470
      - --token-file=/run/eligo/worker/token
    # NCCL shares and pins memory.
    shm_size: 1gb
    ulimits:
      memlock: {soft: -1, hard: -1}
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, device_ids: ["${ELIGO_GPU:-0}"], capabilities: [gpu]}

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    logging: *logging
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=30d
      - --web.listen-address=0.0.0.0:9090
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro,z
      - prometheus:/prometheus
    healthcheck:
      test: [CMD, promtool, query, instant, "http://localhost:9090", "1"]
      interval: 10s
      timeout: 5s
      start_period: 60s

  grafana:
    image: grafana/grafana:12.1.1
    restart: unless-stopped
    logging: *logging
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/eligo/grafana/password
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/cluster.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      NO_PROXY: prometheus
      no_proxy: prometheus
    ports:
      - 127.0.0.1:3000:3000
    volumes:
      # One by one, since Grafana logs an error for each of its own provisioning folders that it misses.
      - ./deploy/grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro,z
      - ./deploy/grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro,z
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro,z
      - grafana-password:/run/eligo/grafana:ro
      - grafana:/var/lib/grafana
    depends_on:
      tokens: {condition: service_completed_successfully}
      prometheus: {condition: service_healthy}
    healthcheck:
      test: [CMD, wget, -Y, "off", -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
      interval: 10s
      timeout: 5s
      start_period: 60s

volumes:
  state:
  client-token:
  worker-token:
  grafana-password:
  prometheus:
  grafana:
