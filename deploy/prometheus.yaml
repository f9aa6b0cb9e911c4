# The Prometheus of compose.yaml. To be told of alerts, add an `alerting` section with your Alertmanager.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: longrun
    # A service's name resolves to all its containers, so a new replica is found by itself.
    dns_sd_configs:
      - { names: [api, worker, scheduler, sandbox], type: A, port: 7470, refresh_interval: 10s }
    relabel_configs:
      - { source_labels: [__meta_dns_name], target_label: role }
      # The dashboard and the alerts tell clusters apart by this, as on Kubernetes.
      - { target_label: namespace, replacement: longrun }
