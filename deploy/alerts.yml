# Prometheus alert rules for relays that are scraped as the job "weir".
# Test them with: promtool test rules deploy/alerts_test.yml
groups:
  - name: weir
    rules:
      - alert: WeirDown
        expr: up{job="weir"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer. See whether it runs, and its log."
      - alert: WeirNotReady
        expr: weir_ready == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is not ready. Check its disk or NATS cluster."
      - alert: WeirStoreFailing
        expr: weir_store_failing == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses retained types. Check its disk or NATS cluster; its log has the cause."
      - alert: WeirNATSMayNotSync
        expr: sum without (sync) (weir_nats_servers{sync!="always"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A power cut at the NATS servers of {{ $labels.instance }} may lose acknowledged events. weir status says what to set."
      - alert: WeirDiskFilling
        expr: >-
          weir_disk_free_bytes / weir_disk_size_bytes < 0.05
          or (weir_disk_free_bytes / weir_disk_size_bytes < 0.4 and predict_linear(weir_disk_free_bytes[1h], 4 * 3600) < 0)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has little disk left, or will fill it within four hours. Free some, or lower retain_size; weir status shows the largest logs."
      - alert: WeirLogsOutOfReach
        expr: weir_logs_out_of_reach > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Durable subscribers at {{ $labels.instance }} cannot read another relay's logs. weir status names it; bring it back, or revoke it if it is retired."
      - alert: WeirIssuerExpiring
        expr: weir_credential_expiry_timestamp_seconds{role="issuer"} - time() < 30 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The issuer of {{ $labels.instance }} ends within 30 days. Run: weir rotate issuer --root DIR"
      # A credential of a day is renewed with about eight hours left.
      - alert: WeirRelayCredentialExpiring
        expr: weir_credential_expiry_timestamp_seconds{role="relay"} - time() < 4 * 3600
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The credential of {{ $labels.instance }} ends within 4 hours. Run weir doctor in its home."
      - alert: WeirLinkDown
        expr: weir_peers{state=~"down|refused"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has a link that is {{ $labels.state }}. weir peers says why."
      - alert: WeirBlacklistUnhealthy
        expr: weir_blacklist_zones{state="unhealthy"} > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A DNS blacklist of {{ $labels.instance }} does not count. weir status says which."
      - alert: WeirForgedPackets
        expr: increase(weir_refusals_total{reason="bad-signature"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} was sent bad signatures. Run: weir refusals --reason bad-signature"
      - alert: WeirPublisherRestrained
        expr: sum by (instance, job, rule) (increase(weir_verdicts_total{mode="enforce"}[10m])) > 0
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} has restrained a publisher for a {{ $labels.rule }}. weir refusals names it, and weir why explains."
      - alert: WeirMostlyRefusing
        expr: >
          sum by (instance, job) (rate(weir_refused_events_total{mode="enforce", reason!="slow-consumer"}[5m]))
          > 1 + sum by (instance, job) (rate(weir_admitted_events_total[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refuses more events than it admits. weir refusals shows whether that is spam or the policy."
      - alert: WeirSubscribersLosingEvents
        expr: rate(weir_refused_events_total{reason="slow-consumer"}[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Subscribers of {{ $labels.instance }} are too slow. Run: weir refusals --reason slow-consumer"
      - alert: WeirQueuesFilling
        expr: weir_queued_bytes > 0.4 * weir_queue_limit_bytes
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The queues of {{ $labels.instance }} are filling. Raise subscribers.total_queue, or find the slow readers."
      - alert: WeirEventsHeld
        expr: weir_spam_cases{state="held"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} holds suspect events until you release or confirm them. Run: weir spam list"
      - alert: WeirHeldEventsExpiring
        expr: weir_held_oldest_age_seconds > 0.75 * weir_hold_for_seconds
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} will soon discard held events that nobody has decided on. Run: weir spam list"
      - alert: WeirNamedPublisherReported
        expr: weir_reported_publishers{kind="named"} > 0
        labels: {severity: warning}
        annotations:
          summary: "Subscribers of three sponsors report a publisher that you chose, and {{ $labels.instance }} still delivers its events. Run: weir spam list"
      - alert: WeirEventsMarked
        expr: increase(weir_suspect_events_total{outcome="marked"}[1h]) > 0
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} has marked events as suspect, which subscribers may drop. Run: weir spam list"
