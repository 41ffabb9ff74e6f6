# promtool test rules alerts_test.yml
# Each alert meets series that must fire it, and others that must not.
rule_files: [alerts.yml]

tests:
  - input_series:
      - {series: 'tailrace_rule_duration_seconds_bucket{rule="spans",service="shop",name="slow",le="0.4"}', values: 0+90x30}
      - {series: 'tailrace_rule_duration_seconds_bucket{rule="spans",service="shop",name="slow",le="0.8"}', values: 0+100x30}
      - {series: 'tailrace_rule_duration_seconds_bucket{rule="spans",service="shop",name="slow",le="+Inf"}', values: 0+100x30}
      - {series: 'tailrace_rule_duration_seconds_bucket{rule="spans",service="shop",name="quick",le="0.4"}', values: 0+995x30}
      - {series: 'tailrace_rule_duration_seconds_bucket{rule="spans",service="shop",name="quick",le="0.8"}', values: 0+995x30}
      - {series: 'tailrace_rule_duration_seconds_bucket{rule="spans",service="shop",name="quick",le="+Inf"}', values: 0+1000x30}
      - {series: 'tailrace_rule_overflow_events_total{rule="wide"}', values: 0x10 5x20}
      - {series: 'tailrace_rule_overflow_events_total{rule="mended"}', values: 5x30}
      - {series: 'tailrace_rule_lag_events{rule="slow"}', values: 2000x30}
      - {series: 'tailrace_rule_lag_events{rule="after-import"}', values: 0x10 2000x20}
    interval: 1m
    alert_rule_test:
      - alertname: TailraceSpanSlow
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, service: shop, name: slow}
            exp_annotations: {summary: The p99 of slow in shop is 760ms}
      - alertname: TailraceRuleOverflowing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, rule: wide}
            exp_annotations: {summary: The rule wide is out of series; group by less or raise max_series if it has that many}
      - alertname: TailraceRuleLagging
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, rule: slow}
            exp_annotations: {summary: The rule slow is 2k events behind; look for a slow filter}

  - input_series:
      - {series: 'tailrace_ready{instance="bad"}', values: 1x10 0x20}
      - {series: 'tailrace_ready{instance="good"}', values: 1x14 0 1x15}
      - {series: 'tailrace_store_damaged_segments{instance="bad"}', values: 1x30}
      - {series: 'tailrace_store_damaged_segments{instance="good"}', values: 0x30}
      - {series: 'tailrace_host_lost_events_total{host="bad"}', values: 0x10 1x20}
      - {series: 'tailrace_host_lost_events_total{host="good"}', values: 7x30}
      - {series: 'tailrace_lost_events_total', values: 0x10 1x20}
      - {series: 'tailrace_lost_events_total{instance="other"}', values: 0x10 5000x20}
      - {series: 'tailrace_host_lost_events_total{instance="other",host="new"}', values: _x11 5000x20}
      - {series: 'tailrace_host_connected{host="bad"}', values: 1x5 0x25}
      - {series: 'tailrace_host_connected{host="restarting"}', values: 1x13 0x2 1x13}
      - {series: 'tailrace_host_clock_offset_seconds{host="ahead"}', values: 2x30}
      - {series: 'tailrace_host_clock_offset_seconds{host="behind"}', values: -2x30}
      - {series: 'tailrace_host_clock_offset_seconds{host="good"}', values: 0.01x30}
    interval: 1m
    alert_rule_test:
      - alertname: TailraceCannotWrite
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad}
            exp_annotations: {summary: bad cannot store events; its /readyz says why}
      - alertname: TailraceStoreDamaged
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations: {summary: bad has damaged segments; run tailrace verify and check the disk}
      - alertname: TailraceEventsLost
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, host: bad}
            exp_annotations: {summary: bad lost events; tailrace query kind=loss says why}
          - exp_labels: {severity: warning, instance: other}
            exp_annotations: {summary: A new host lost events; tailrace query kind=loss says why}
      - alertname: TailraceHostSilent
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, host: bad}
            exp_annotations: {summary: The collector of bad is not connected}
      - alertname: TailraceClockOffset
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, host: ahead}
            exp_annotations: {summary: The clock of ahead is 2s from the server's}
          - exp_labels: {severity: warning, host: behind}
            exp_annotations: {summary: The clock of behind is -2s from the server's}

  - input_series:
      - {series: 'tailrace_collector_link_up{instance="bad"}', values: 1x5 0x25}
      - {series: 'tailrace_collector_link_up{instance="good"}', values: 1x13 0x2 1x13}
      - {series: 'tailrace_collector_spool_bytes{instance="bad"}', values: 600x30}
      - {series: 'tailrace_collector_spool_bytes{instance="good"}', values: 400x30}
      - {series: 'tailrace_collector_spool_limit_bytes{instance="bad"}', values: 1000x30}
      - {series: 'tailrace_collector_spool_limit_bytes{instance="good"}', values: 1000x30}
      - {series: 'tailrace_collector_spool_full{instance="bad"}', values: 0x10 1x20}
      - {series: 'tailrace_collector_spool_full{instance="good"}', values: 0x14 1 0x15}
      - {series: 'tailrace_collector_lost_events_total{instance="bad",cause="pool_full"}', values: 0x10 1x20}
      - {series: 'tailrace_collector_lost_events_total{instance="restarted",cause="pool_full"}', values: 9x10 0x20}
    interval: 1m
    alert_rule_test:
      - alertname: TailraceLinkDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations: {summary: bad has no link to the server; tailrace status there says why}
      - alertname: TailraceSpoolFilling
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations: {summary: The spool of bad is 60% full}
      - alertname: TailraceSpoolFull
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad}
            exp_annotations: {summary: "The spool of bad, or its disk, takes no more events"}
      - alertname: TailraceCollectorLosingEvents
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, cause: pool_full}
            exp_annotations: {summary: bad lost events to pool_full}

  - input_series:
      - {series: 'up{job="tailrace-server",instance="bad"}', values: 1x10 0x20}
      - {series: 'up{job="tailrace-server",instance="good"}', values: 1x30}
      - {series: 'up{job="another",instance="bad"}', values: 0x30}
      - {series: 'tailrace_tls_certificate_expiry_timestamp_seconds{instance="bad"}', values: 1200000x30}
      - {series: 'tailrace_tls_certificate_expiry_timestamp_seconds{instance="good"}', values: 1300000x30}
      - {series: 'tailrace_reload_successful{instance="bad"}', values: 1x10 0x20}
      - {series: 'tailrace_reload_successful{instance="mended"}', values: 0x10 1x20}
    interval: 1m
    alert_rule_test:
      - alertname: TailraceDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, job: tailrace-server, instance: bad}
            exp_annotations: {summary: bad cannot be scraped}
      - alertname: TailraceCertificateExpiring
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations: {summary: The certificate of bad has under 14 days left; replace it and send SIGHUP}
      - alertname: TailraceReloadFailed
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations: {summary: bad kept its old tokens and certificate; its log says why}

  # In a cluster, three reports make one alert, and one server's stale view makes none.
  - input_series:
      - {series: 'tailrace_host_connected{instance="a",host="bad"}', values: 0x30}
      - {series: 'tailrace_host_connected{instance="b",host="bad"}', values: 0x30}
      - {series: 'tailrace_host_connected{instance="c",host="bad"}', values: 0x30}
      - {series: 'tailrace_host_connected{instance="a",host="good"}', values: 1x30}
      - {series: 'tailrace_host_connected{instance="b",host="good"}', values: 1x30}
      - {series: 'tailrace_host_connected{instance="c",host="good"}', values: 0x30}
      - {series: 'tailrace_host_lost_events_total{instance="a",host="bad"}', values: 0x10 1x20}
      - {series: 'tailrace_host_lost_events_total{instance="b",host="bad"}', values: 0x10 1x20}
      - {series: 'tailrace_host_lost_events_total{instance="c",host="bad"}', values: 0x10 1x20}
      - {series: 'tailrace_lost_events_total{instance="a"}', values: 0x10 1x20}
      - {series: 'tailrace_lost_events_total{instance="b"}', values: 0x30}
      - {series: 'tailrace_lost_events_total{instance="c"}', values: 0x30}
      - {series: 'tailrace_host_clock_offset_seconds{instance="a",host="bad"}', values: 2x30}
      - {series: 'tailrace_host_clock_offset_seconds{instance="b",host="bad"}', values: 2x30}
      - {series: 'tailrace_host_clock_offset_seconds{instance="c",host="bad"}', values: 2x30}
      - {series: 'tailrace_host_clock_offset_seconds{instance="a",host="mended"}', values: 0x30}
      - {series: 'tailrace_host_clock_offset_seconds{instance="b",host="mended"}', values: 0x30}
      - {series: 'tailrace_host_clock_offset_seconds{instance="c",host="mended"}', values: 2x30}
      - {series: 'tailrace_rule_overflow_events_total{instance="a",rule="wide"}', values: 0x10 5x20}
      - {series: 'tailrace_rule_overflow_events_total{instance="b",rule="wide"}', values: 0x10 5x20}
      - {series: 'tailrace_rule_overflow_events_total{instance="c",rule="wide"}', values: 0x10 5x20}
    interval: 1m
    alert_rule_test:
      - alertname: TailraceHostSilent
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, host: bad}
            exp_annotations: {summary: "The collector of bad is not connected"}
      - alertname: TailraceEventsLost
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, host: bad}
            exp_annotations: {summary: "bad lost events; tailrace query kind=loss says why"}
      - alertname: TailraceClockOffset
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, host: bad}
            exp_annotations: {summary: "The clock of bad is 2s from the server's"}
      - alertname: TailraceRuleOverflowing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, rule: wide}
            exp_annotations: {summary: "The rule wide is out of series; group by less or raise max_series if it has that many"}

  - input_series:
      - {series: 'tailrace_cluster_partition_in_touch{instance="a",partition="0"}', values: 1x30}
      - {series: 'tailrace_cluster_partition_in_touch{instance="a",partition="1"}', values: 1x14 0 1x15}
      - {series: 'tailrace_cluster_partition_in_touch{instance="b",partition="0"}', values: 1x30}
      - {series: 'tailrace_cluster_partition_in_touch{instance="b",partition="1"}', values: 1x30}
      - {series: 'tailrace_cluster_partition_in_touch{instance="away",partition="0"}', values: 0x30}
      - {series: 'tailrace_cluster_partition_in_touch{instance="away",partition="1"}', values: 0x30}
      - {series: 'tailrace_cluster_stream_bytes{instance="a",partition="0"}', values: 600x30}
      - {series: 'tailrace_cluster_stream_bytes{instance="a",partition="1"}', values: 400x30}
      - {series: 'tailrace_cluster_stream_bytes{instance="b",partition="0"}', values: 600x30}
      - {series: 'tailrace_cluster_stream_bytes{instance="away",partition="1"}', values: 900x30}
      - {series: 'tailrace_cluster_stream_limit_bytes{instance="a",partition="0"}', values: 1000x30}
      - {series: 'tailrace_cluster_stream_limit_bytes{instance="a",partition="1"}', values: 1000x30}
      - {series: 'tailrace_cluster_stream_limit_bytes{instance="b",partition="0"}', values: 1000x30}
      - {series: 'tailrace_cluster_stream_limit_bytes{instance="away",partition="1"}', values: 1000x30}
      - {series: 'tailrace_cluster_lease_held{instance="a",partition="0"}', values: 1x5 0x25}
      - {series: 'tailrace_cluster_lease_held{instance="b",partition="0"}', values: 0x30}
      - {series: 'tailrace_cluster_lease_held{instance="a",partition="1"}', values: 1x12 0x18}
      - {series: 'tailrace_cluster_lease_held{instance="b",partition="1"}', values: 0x13 1x17}
      - {series: 'tailrace_ready{instance="away"}', values: 0x30}
      - {series: 'tailrace_ready{instance="b"}', values: 0x30}
      - {series: 'tailrace_cluster_seal_failures_total{instance="a"}', values: 0+1x30}
      - {series: 'tailrace_cluster_seal_failures_total{instance="b"}', values: 0x12 1x18}
      - {series: 'tailrace_s3_requests_total{instance="a"}', values: 0+10x30}
      - {series: 'tailrace_s3_failures_total{instance="a"}', values: 0+5x30}
      - {series: 'tailrace_s3_requests_total{instance="b"}', values: 0+100x30}
      - {series: 'tailrace_s3_failures_total{instance="b"}', values: 0+1x30}
      - {series: 'tailrace_s3_requests_total{instance="idle"}', values: 9x30}
      - {series: 'tailrace_s3_failures_total{instance="idle"}', values: 9x30}
    interval: 1m
    alert_rule_test:
      - alertname: TailraceOutOfTouch
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, instance: away}
            exp_annotations: {summary: "away cannot follow 2 of the partitions in NATS; its /readyz says why"}
      - alertname: TailraceCannotWrite
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, instance: b}
            exp_annotations: {summary: "b cannot store events; its /readyz says why"}
      - alertname: TailraceStreamFilling
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, partition: 0}
            exp_annotations: {summary: "The stream of partition 0 is 60% full; once it is full, collectors spool"}
      - alertname: TailracePartitionNotSealed
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, partition: 0}
            exp_annotations: {summary: "No server seals partition 0"}
      - alertname: TailraceSealingFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a keeps failing to seal or trim a partition; its log says why"}
      - alertname: TailraceS3Failing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "S3 fails 50% of the requests of a; queries may fail"}
