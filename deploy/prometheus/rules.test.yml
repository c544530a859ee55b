# promtool test rules rules.test.yml
rule_files: [rules.yml]
evaluation_interval: 30s
tests:
  - name: A healthy stream raises nothing, and its ratio counts all instances
    interval: 1m
    input_series:
      - {series: 'up{job="dqwatch", instance="a"}', values: 1x40}
      - {series: 'up{job="dqwatch", instance="b"}', values: 0x40}
      - {series: 'dqwatch_ready{job="dqwatch", instance="a"}', values: 1x10 0 1x30}
      - {series: 'dqwatch_lost_offsets_total{job="dqwatch", instance="a"}', values: 0x40}
      - {series: 'dqwatch_model_file_rejected{job="dqwatch", instance="a"}', values: 0x40}
      - {series: 'dqwatch_consumer_lag_records{job="dqwatch", instance="a"}', values: 300x40}
      - {series: 'dqwatch_records_total{job="dqwatch", instance="a", status="clean"}', values: 0+900x40}
      - {series: 'dqwatch_records_total{job="dqwatch", instance="a", status="tombstone"}', values: 0+600x40}
      - {series: 'dqwatch_records_total{job="dqwatch", instance="c", status="repaired"}', values: 0+60x40}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 35m, exp_samples: []}
      - expr: job:dqwatch_errors_per_record:ratio_rate5m
        eval_time: 35m
        exp_samples: [{labels: 'job:dqwatch_errors_per_record:ratio_rate5m{job="dqwatch"}', value: 0.0625}]

  - name: An incident fires at once, stays one alert when it moves, and clears
    interval: 30s
    input_series:
      - series: 'dqwatch_incident_info{job="dqwatch", instance="a", incident="1", type="errors", reason="scale", columns="total", segment="DE"}'
        values: _ _ 1 1 stale
      - series: 'dqwatch_incident_info{job="dqwatch", instance="b", incident="1", type="errors", reason="scale", columns="total", segment="DE"}'
        values: _ _ _ _ _ 1 stale
    alert_rule_test:
      - {alertname: DqwatchIncident, eval_time: 30s}
      - alertname: DqwatchIncident
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, job: dqwatch, incident: "1", type: errors, reason: scale, columns: total, segment: DE}
            exp_annotations:
              summary: Records of dqwatch are wrong.
              description: scale in total, mostly in segment DE.
              runbook_url: http://localhost:3000/public/dqwatch/runbooks.md#dqwatchincident
      - {alertname: DqwatchIncident, eval_time: 4m}

  - name: Each other alert waits, then fires
    interval: 1m
    input_series:
      - {series: 'up{job="dqwatch"}', values: 1x2 0x60}
      - {series: 'dqwatch_ready{job="dqwatch"}', values: 1x2 0x60}
      - {series: 'dqwatch_model_file_rejected{job="dqwatch"}', values: 0x2 1x60}
      - {series: 'dqwatch_consumer_lag_records{job="dqwatch"}', values: 0x2 9000x60}
      - {series: 'dqwatch_records_total{job="dqwatch", status="clean"}', values: 0+600x60}
      - {series: 'dqwatch_lost_offsets_total{job="dqwatch"}', values: _x10 70x50}
      - {series: 'dqwatch_incident_info{job="dqwatch", type="schema", reason="new_field"}', values: _x3 1x60}
      - {series: 'dqwatch_incident_info{job="dqwatch", type="drift", reason="silence"}', values: _x10 1x50}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 6m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="DqwatchDataChanged"}', value: 1}
          - {labels: '{alertname="DqwatchDown"}', value: 1}
          - {labels: '{alertname="DqwatchFailing"}', value: 1}
          - {labels: '{alertname="DqwatchFallingBehind"}', value: 1}
          - {labels: '{alertname="DqwatchModelRejected"}', value: 1}
          - {labels: '{alertname="DqwatchRecordsLost"}', value: 1}
          - {labels: '{alertname="DqwatchSilence"}', value: 1}
      - {expr: 'ALERTS{alertname="DqwatchRecordsLost"}', eval_time: 45m, exp_samples: []}

  - name: A job whose targets disappear is down, though another job is up
    interval: 1m
    input_series:
      - {series: 'up{job="dqwatch-orders", instance="a"}', values: 1x40}
      - {series: 'up{job="dqwatch-rides", instance="b"}', values: 1x10 stale}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 14m, exp_samples: []}
      - expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples: [{labels: '{alertname="DqwatchDown", job="dqwatch-rides"}', value: 1}]
