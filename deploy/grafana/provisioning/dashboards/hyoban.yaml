apiVersion: 1
providers:
  - name: hyoban
    type: file
    options:
      path: /var/lib/grafana/dashboards
