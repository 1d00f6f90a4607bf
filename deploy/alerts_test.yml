# Every alert fires for the relay "sick", and none for "well".
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{instance="well", job="weir"}', values: 1x30}
      - {series: 'weir_ready{instance="well", job="weir"}', values: 1x30}
      - {series: 'weir_store_failing{instance="well", job="weir"}', values: 0x30}
      - {series: 'weir_nats_servers{instance="well", job="weir", sync="always"}', values: 3x30}
      - {series: 'weir_disk_free_bytes{instance="well", job="weir"}', values: 900x30}
      - {series: 'weir_disk_size_bytes{instance="well", job="weir"}', values: 1000x30}
      - {series: 'weir_credential_expiry_timestamp_seconds{instance="well", job="weir", role="issuer"}', values: 9000000x30}
      - {series: 'weir_credential_expiry_timestamp_seconds{instance="well", job="weir", role="relay"}', values: 30000x30}
      - {series: 'weir_peers{instance="well", job="weir", state="down"}', values: 0x30}
      - {series: 'weir_peers{instance="well", job="weir", state="up"}', values: 2x30}
      - {series: 'weir_blacklist_zones{instance="well", job="weir", state="unhealthy"}', values: 0x30}
      - {series: 'weir_refusals_total{instance="well", job="weir", mode="enforce", reason="bad-signature"}', values: 3x30}
      - {series: 'weir_verdicts_total{instance="well", job="weir", mode="enforce", rule="sweep", step="throttled"}', values: 3x30}
      - {series: 'weir_admitted_events_total{instance="well", job="weir"}', values: 0+6000x30}
      - {series: 'weir_refused_events_total{instance="well", job="weir", mode="enforce", reason="rate"}', values: 0+600x30}
      - {series: 'weir_refused_events_total{instance="well", job="weir", mode="enforce", reason="slow-consumer"}', values: 5x30}
      - {series: 'weir_queued_bytes{instance="well", job="weir"}', values: 10x30}
      - {series: 'weir_queue_limit_bytes{instance="well", job="weir"}', values: 100x30}
      - {series: 'weir_spam_cases{instance="well", job="weir", state="held"}', values: 0x30}
      - {series: 'weir_spam_cases{instance="well", job="weir", state="delayed"}', values: 2x30}
      - {series: 'weir_held_oldest_age_seconds{instance="well", job="weir"}', values: 0x30}
      - {series: 'weir_hold_for_seconds{instance="well", job="weir"}', values: 604800x30}
      - {series: 'weir_reported_publishers{instance="well", job="weir", kind="named"}', values: 0x30}
      - {series: 'weir_suspect_events_total{instance="well", job="weir", outcome="marked"}', values: 7x30}
      - {series: 'up{instance="sick", job="weir"}', values: 0x30}
      - {series: 'weir_ready{instance="sick", job="weir"}', values: 0x30}
      - {series: 'weir_store_failing{instance="sick", job="weir"}', values: 1x30}
      - {series: 'weir_nats_servers{instance="sick", job="weir", sync="unknown"}', values: 3x30}
      - {series: 'weir_disk_free_bytes{instance="sick", job="weir"}', values: 300-5x30}
      - {series: 'weir_disk_size_bytes{instance="sick", job="weir"}', values: 1000x30}
      - {series: 'weir_credential_expiry_timestamp_seconds{instance="sick", job="weir", role="issuer"}', values: 900000x30}
      - {series: 'weir_credential_expiry_timestamp_seconds{instance="sick", job="weir", role="relay"}', values: 9000x30}
      - {series: 'weir_peers{instance="sick", job="weir", state="down"}', values: 1x30}
      - {series: 'weir_peers{instance="sick", job="weir", state="up"}', values: 2x30}
      - {series: 'weir_blacklist_zones{instance="sick", job="weir", state="unhealthy"}', values: 1x30}
      - {series: 'weir_refusals_total{instance="sick", job="weir", mode="enforce", reason="bad-signature"}', values: 0+1x30}
      - {series: 'weir_verdicts_total{instance="sick", job="weir", mode="enforce", rule="sweep", step="throttled"}', values: 0+1x30}
      - {series: 'weir_admitted_events_total{instance="sick", job="weir"}', values: 0+6000x30}
      - {series: 'weir_refused_events_total{instance="sick", job="weir", mode="enforce", reason="rate"}', values: 0+9000x30}
      - {series: 'weir_refused_events_total{instance="sick", job="weir", mode="enforce", reason="slow-consumer"}', values: 0+60x30}
      - {series: 'weir_queued_bytes{instance="sick", job="weir"}', values: 50x30}
      - {series: 'weir_queue_limit_bytes{instance="sick", job="weir"}', values: 100x30}
      - {series: 'weir_spam_cases{instance="sick", job="weir", state="held"}', values: 1x30}
      - {series: 'weir_spam_cases{instance="sick", job="weir", state="delayed"}', values: 2x30}
      - {series: 'weir_held_oldest_age_seconds{instance="sick", job="weir"}', values: 500000+60x30}
      - {series: 'weir_hold_for_seconds{instance="sick", job="weir"}', values: 604800x30}
      - {series: 'weir_reported_publishers{instance="sick", job="weir", kind="named"}', values: 1x30}
      - {series: 'weir_suspect_events_total{instance="sick", job="weir", outcome="marked"}', values: 0+1x30}
    promql_expr_test:
      - expr: count by (instance) (count by (instance, alertname) (ALERTS{alertstate="firing"}))
        eval_time: 25m
        exp_samples: [{labels: '{instance="sick"}', value: 18}]
