# Example alert rules for `rankgauge serve`. Add this file to rule_files in prometheus.yml.
groups:
  - name: rankgauge
    rules:
      - alert: RankingVariantHarms
        expr: rankgauge_verdict{verdict=~"worse|conflict"} == 1
        for: 15m
        annotations:
          summary: "The verdict on {{ $labels.variant }} is {{ $labels.verdict }}."
      - alert: RankingTestInvalid
        expr: rankgauge_sample_ratio_mismatch == 1
        for: 15m
        annotations:
          summary: Users are not split as planned. Check assignment and logging.
      - alert: RankingQualityDropped
        expr: rankgauge_alert{code="quality_drop"} == 1
        annotations:
          summary: "nDCG of {{ $labels.variant }} is below what is usual for this time and mix."
      - alert: RankingDataMissing
        expr: rankgauge_alert{code=~"missing_.*"} == 1 or rankgauge_data_age_seconds > 900
        for: 5m
        annotations:
          summary: Samples or their clicks have stopped arriving.
      - alert: RankingMonitorDown
        expr: absent(rankgauge_samples_total)
        for: 5m
        annotations:
          summary: The monitor is not answering.
