services:
  leadhand:
    build: .
    init: true
    restart: unless-stopped
    ports:
      - "127.0.0.1:2026:2026"
    volumes:
      - data:/data
    env_file:
      - path: .env
        required: false
    environment: # these win over a .env that was written for running outside the container
      LEADHAND_HOST: 0.0.0.0
      LEADHAND_PORT: 2026
      LEADHAND_DATA_DIR: /data/conversations
      LEADHAND_MODELS_DIR: /data/models
    healthcheck:
      test: ["CMD", "python", "-c", "import urllib.request as u; u.build_opener(u.ProxyHandler({})).open('http://127.0.0.1:2026/health')"]
      interval: 15s
      start_period: 30s

volumes:
  data:
