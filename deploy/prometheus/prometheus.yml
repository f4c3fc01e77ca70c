global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: eligo-server
    static_configs:
      - targets: ["server:9470"]

  # A service's name has one address for each of its containers. A name that has none is no error.
  - job_name: eligo-worker
    dns_sd_configs:
      - names: [worker, gpu-worker]
        type: A
        port: 9470
        refresh_interval: 5s
    # Workers on other machines (docs/deploy.md).
    file_sd_configs:
      - files: ["*.workers.json"]
