apiVersion: 1
providers:
  - name: eligo
    type: file
    options:
      path: /etc/grafana/dashboards
