# Scrapes a Tailrace server and its collectors. Paths are relative to this file.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: tailrace-server
    scheme: https
    authorization:
      credentials_file: read.token  # A token with the role `read`, alone in the file.
    tls_config:
      ca_file: ca.pem  # Leave tls_config out if the system trusts the certificate.
    # Of a cluster, list each server and not the load balancer. Another cluster gets its own job.
    static_configs:
      - targets: ["traces.example.com:7717"]

  # Each runs with --metrics-listen :7718 --tokens FILE --tls-cert FILE --tls-key FILE.
  # `tailrace up` needs no such job: its collector is on the server's page.
  - job_name: tailrace-collector
    scheme: https
    authorization:
      credentials_file: read.token
    tls_config:
      ca_file: ca.pem
    static_configs:
      - targets: ["web1.example.com:7718"]
