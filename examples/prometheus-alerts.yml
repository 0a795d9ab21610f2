# Example alert rules for `rankgauge serve`. Add this file to rule_files in prometheus.yml.
groups:
  - name: rankgauge
    rules:
      - alert: RankingVariantHarms
        expr: rankgauge_verdict{verdict=~"worse|conflict"} == 1
        for: 15m
        annotations:
          summary: "{{ $labels.experiment }}: the verdict on {{ $labels.variant }} is {{ $labels.verdict }}."
      - alert: RankingTestInvalid
        expr: rankgauge_sample_ratio_mismatch == 1
        for: 15m
        annotations:
          summary: "{{ $labels.experiment }}: users are not split as planned. Check assignment and logging."
      - alert: RankingQualityDropped
        expr: rankgauge_alert{code="quality_drop"} == 1
        annotations:
          summary: "{{ $labels.experiment }}: nDCG of {{ $labels.variant }} is below what is usual for this time and mix."
      - alert: RankingDataMissing
        expr: rankgauge_alert{code=~"missing_.*"} == 1
        for: 5m
        annotations:
          summary: "{{ $labels.experiment }}: samples or their clicks are missing ({{ $labels.code }})."
      # Quicker than the rule above, but blind to the time of day. Remove it if nights are silent.
      - alert: RankingRequestsStopped
        expr: rankgauge_data_age_seconds > 900
        for: 5m
        annotations:
          summary: "{{ $labels.experiment }}: no new request has arrived for 15 minutes."
      - alert: RankingExperimentUnreadable
        expr: rankgauge_unreadable == 1
        for: 5m
        annotations:
          summary: "{{ $labels.experiment }}: its status cannot be read, so it raises no other alert. See the monitor's log."
      - alert: RankingMonitorDown
        expr: absent(rankgauge_experiments)
        for: 5m
        annotations:
          summary: The monitor or its database is not answering.
