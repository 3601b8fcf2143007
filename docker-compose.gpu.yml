# docker compose -f docker-compose.yml -f docker-compose.gpu.yml up --build
#
# The host needs the NVIDIA Container Toolkit and a driver that supports CUDA 13.

x-gpu: &gpu
  build:
    args: {RUNTIME: gpu}
  environment:
    LATENTRY_DEVICE: cuda  # fail with the reason, where `auto` would fall back to the CPU
  deploy:
    resources:
      reservations:
        devices:
          - {driver: nvidia, count: 1, capabilities: [gpu]}

services:
  service: *gpu
  worker: *gpu
