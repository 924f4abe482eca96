# Prometheus alert rules for one Tidemark cluster, scraped as job="tidemark".
# docs/operations.md says what to do about each.
groups:
  - name: tidemark
    rules:
      - alert: TidemarkNodeDown
        expr: up{job="tidemark"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."
      - alert: TidemarkNodeNotReady
        expr: tidemark_node_ready == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} runs, but does not serve."
      - alert: TidemarkNoController
        expr: sum by (job) (tidemark_controller_active) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The cluster has no active controller."
      - alert: TidemarkOfflinePartitions
        expr: max by (job) (tidemark_cluster_offline_partitions) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions have no leader."
      - alert: TidemarkUnderMinISR
        expr: sum by (job) (tidemark_under_min_isr_partitions) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions refuse writes with acks=all."
      - alert: TidemarkUnderReplicated
        expr: sum by (job) (tidemark_under_replicated_partitions) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} partitions have a replica out of sync."
      - alert: TidemarkISRFlapping
        expr: increase(tidemark_isr_changes_total{change="shrink"}[30m]) > ignoring (change) 3 * tidemark_leader_partitions + 3
        labels: {severity: warning}
        annotations:
          summary: "Followers of {{ $labels.instance }} keep falling out of sync."
      - alert: TidemarkUncleanElection
        expr: increase(tidemark_controller_events_total{kind=~"unclean_election|longest_log_election"}[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: "A leader was elected that may lack acknowledged records."
      - alert: TidemarkStorageErrors
        expr: increase(tidemark_log_storage_errors_total[10m]) > 0 or tidemark_offline_replicas > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot read or write the files of a partition."
      - alert: TidemarkDiskFilling
        expr: tidemark_disk_free_bytes / tidemark_disk_size_bytes < 0.1 or predict_linear(tidemark_disk_free_bytes[1h], 4 * 3600) < 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.dir }} on {{ $labels.instance }} is 90% full, or will be full in four hours."
      - alert: TidemarkSlowSyncs
        expr: histogram_quantile(0.99, rate(tidemark_metadata_sync_seconds_bucket[10m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Syncs of the metadata log on {{ $labels.instance }} take {{ $value | humanizeDuration }}."
      - alert: TidemarkGroupLagging
        expr: max by (job, group) (tidemark_group_lag_seconds) > 600
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.group }} is {{ $value | humanizeDuration }} behind."
      - alert: TidemarkLagUnknown
        expr: tidemark_group_lag_unknown_partitions > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot find out the lag of {{ $value }} committed offsets."
      - alert: TidemarkCommitsFailing
        expr: sum by (job) (rate(tidemark_group_offset_commit_failures_total[5m])) > 0.1 * sum by (job) (rate(tidemark_group_offset_commits_total[5m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Offset commits fail {{ $value | humanize }} times a second."
      - alert: TidemarkCoordinatorLoading
        expr: tidemark_coordinator_loading_partitions > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.coordinator }} coordinator on {{ $labels.instance }} is still loading."
      - alert: TidemarkCleanerFailing
        expr: tidemark_compaction_failing_partitions > 0 or increase(tidemark_retention_failures_total[30m]) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot compact a partition, or delete its old segments."
      - alert: TidemarkOffsetsTopicLarge
        expr: tidemark_offsets_topic_bytes > 10 * 2^30
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "__consumer_offsets takes {{ $value | humanize1024 }}B on {{ $labels.instance }}."
      - alert: TidemarkSeriesOmitted
        expr: tidemark_metrics_omitted_series > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} leaves out {{ $value }} series of kind {{ $labels.kind }}."
