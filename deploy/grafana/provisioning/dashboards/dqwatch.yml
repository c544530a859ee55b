apiVersion: 1
providers:
  - name: dqwatch
    folder: dqwatch
    type: file
    options: {path: /etc/grafana/dashboards}
