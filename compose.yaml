# docker compose up                      serves on the CPU, on port 8000 of this machine
# docker compose up gpu                  serves on the GPU instead
# Settings, such as ARGAND_API_KEY, go into a file named .env beside this one.

x-hardened: &hardened
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

x-server: &server
  <<: *hardened
  env_file:
    - path: .env
      required: false
  ports: ["${PUBLISH:-127.0.0.1:8000}:${ARGAND_PORT:-8000}"]
  stop_grace_period: 10m # requests under way are answered first

services:
  cpu:
    <<: *server
    build:
      context: .
      target: cpu
      args: [EXTRAS]

  gpu:
    <<: *server
    profiles: [gpu]
    build:
      context: .
      target: gpu
      args: [EXTRAS]
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
