# For docker-compose.yml's prometheus profile. A service's name resolves to all of its containers.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: hyoban
    dns_sd_configs:
      - names: [intake, llm, encoder, encoder-gpu, profile]
        type: A
        port: 9464
    relabel_configs:
      - source_labels: [__meta_dns_name]
        target_label: service
