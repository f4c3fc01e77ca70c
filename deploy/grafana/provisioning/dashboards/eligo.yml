apiVersion: 1
providers:
  - name: eligo
    type: file
    allowUiUpdates: false # An upgrade would overwrite what was saved.
    options:
      path: /etc/grafana/dashboards
