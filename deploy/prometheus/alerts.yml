# Each server of a cluster reports all of its hosts, rules and partitions, so `without (instance, pod)`
# makes one alert of their reports. Add any other label that tells your servers apart.
groups:
  - name: tailrace-spans
    rules:
      # An example to adapt. It needs this rule on the server:
      #   {"name":"spans","q":"kind=span","by":["service","name"]}
      - alert: TailraceSpanSlow
        expr: |
          histogram_quantile(0.99, sum by (service, name, le) (
            rate(tailrace_rule_duration_seconds_bucket{rule="spans", overflow=""}[5m]))) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The p99 of {{ $labels.name }} in {{ $labels.service }} is {{ $value | humanizeDuration }}"

      - alert: TailraceRuleOverflowing
        expr: max without (instance, pod) (increase(tailrace_rule_overflow_events_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "The rule {{ $labels.rule }} is out of series; group by less or raise max_series if it has that many"

      - alert: TailraceRuleLagging
        expr: tailrace_rule_lag_events > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The rule {{ $labels.rule }} is {{ $value | humanize }} events behind; look for a slow filter"

  - name: tailrace-server
    rules:
      # TailraceOutOfTouch has that cause.
      - alert: TailraceCannotWrite
        expr: tailrace_ready == 0 unless on (instance) tailrace_cluster_partition_in_touch == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot store events; its /readyz says why"

      - alert: TailraceStoreDamaged
        expr: tailrace_store_damaged_segments > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has damaged segments; run tailrace verify and check the disk"

      # A new host's series starts with its first losses in it, so those show only in the total.
      - alert: TailraceEventsLost
        expr: |
          max without (instance, pod) (increase(tailrace_host_lost_events_total[10m])) > 0
            or (increase(tailrace_lost_events_total[10m]) > 0
                  unless on (instance) increase(tailrace_host_lost_events_total[10m]) > 0)
        labels: {severity: warning}
        annotations:
          summary: '{{ or $labels.host "A new host" }} lost events; tailrace query kind=loss says why'

      # It ends a day after the host was last seen. Leave out hosts that come and go, such as pods.
      - alert: TailraceHostSilent
        expr: max without (instance, pod) (tailrace_host_connected) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The collector of {{ $labels.host }} is not connected"

      - alert: TailraceClockOffset
        expr: |
          min without (instance, pod) (tailrace_host_clock_offset_seconds) > 0.5
            or max without (instance, pod) (tailrace_host_clock_offset_seconds) < -0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The clock of {{ $labels.host }} is {{ $value | humanizeDuration }} from the server's"

  - name: tailrace-cluster
    rules:
      - alert: TailraceOutOfTouch
        expr: count without (partition) (tailrace_cluster_partition_in_touch == 0)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot follow {{ $value }} of the partitions in NATS; its /readyz says why"

      # A server that is out of touch has old figures.
      - alert: TailraceStreamFilling
        expr: |
          max without (instance, pod) (
            tailrace_cluster_stream_bytes / tailrace_cluster_stream_limit_bytes
              and tailrace_cluster_partition_in_touch == 1) > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The stream of partition {{ $labels.partition }} is {{ $value | humanizePercentage }} full; once it is full, collectors spool"

      - alert: TailracePartitionNotSealed
        expr: max without (instance, pod) (tailrace_cluster_lease_held) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "No server seals partition {{ $labels.partition }}"

      - alert: TailraceSealingFailing
        expr: increase(tailrace_cluster_seal_failures_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps failing to seal or trim a partition; its log says why"

      - alert: TailraceS3Failing
        expr: rate(tailrace_s3_failures_total[2m]) / rate(tailrace_s3_requests_total[2m]) > 0.25
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "S3 fails {{ $value | humanizePercentage }} of the requests of {{ $labels.instance }}; queries may fail"

  - name: tailrace-collector
    rules:
      - alert: TailraceLinkDown
        expr: tailrace_collector_link_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has no link to the server; tailrace status there says why"

      - alert: TailraceSpoolFilling
        expr: tailrace_collector_spool_bytes / tailrace_collector_spool_limit_bytes > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The spool of {{ $labels.instance }} is {{ $value | humanizePercentage }} full"

      - alert: TailraceSpoolFull
        expr: tailrace_collector_spool_full == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The spool of {{ $labels.instance }}, or its disk, takes no more events"

      # Unlike TailraceEventsLost, it fires while the server is away too.
      - alert: TailraceCollectorLosingEvents
        expr: increase(tailrace_collector_lost_events_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} lost events to {{ $labels.cause }}"

  - name: tailrace-ports
    rules:
      - alert: TailraceDown
        expr: up{job=~"tailrace.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped"

      - alert: TailraceCertificateExpiring
        expr: tailrace_tls_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.instance }} has under 14 days left; replace it and send SIGHUP"

      - alert: TailraceReloadFailed
        expr: tailrace_reload_successful == 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} kept its old tokens and certificate; its log says why"
