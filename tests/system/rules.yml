# For promtool test rules. Host a is in trouble in every way, and host b in none.
rule_files: [../../etc/prometheus/perfd.rules.yml]
evaluation_interval: 1m
group_eval_order: [perfd-usage, perfd-workloads, perfd-health]

tests:
  - interval: 1m
    input_series:
      - {series: 'perfd_host_events_total{instance="a",event="cpu-time"}', values: 0+240000000000x10}
      - {series: 'perfd_host_events_total{instance="a",event="cpu-clock"}', values: 0+250000000000x10}
      - {series: 'perfd_slice_events_total{slice="system.slice",event="cpu-time"}', values: 0+30000000000x10}
      - series: 'perfd_slice_events_total{slice="kubepods-pod0f5a1c2e_7b3d_4e6f_8a9b_0c1d2e3f4a5b.slice",event="cpu-time"}'
        values: 0+30000000000x10
      - {series: 'perfd_unit_events_total{instance="a",unit="db.service",event="cpu-time"}', values: 0+30000000000x10}
      - {series: 'perfd_unit_events_total{instance="b",unit="db.service",event="cpu-time"}', values: 0+60000000000x10}
      - {series: 'perfd_unit_events_total{unit="session-1.scope",event="cpu-time"}', values: 0+60000000000x10}
      - {series: 'perfd_namespace_events_total{namespace="shop",event="instructions"}', values: 0+900x10}
      - {series: 'perfd_namespace_events_total{namespace="shop",event="cycles"}', values: 0+600x10}
      - {series: 'perfd_namespace_events_total{namespace="idle",event="instructions"}', values: 0+0x10}
      - {series: 'perfd_namespace_events_total{namespace="idle",event="cycles"}', values: 0+0x10}
    promql_expr_test:
      - expr: 'round(label_replace({__name__=~".*:perfd_.*"}, "rule", "$1", "__name__", "(.*)"), 0.01)'
        eval_time: 10m
        exp_samples:
          - {labels: '{rule="instance:perfd_cpus:rate5m",instance="a"}', value: 4}
          - {labels: '{rule="slice:perfd_cpus:rate5m",slice="system.slice"}', value: 0.5}
          - {labels: '{rule="unit:perfd_cpus:rate5m",unit="db.service"}', value: 1.5}
          - {labels: '{rule="namespace:perfd_instructions_per_cycle:ratio_rate5m",namespace="shop"}', value: 1.5}

  - interval: 1m
    input_series:
      - {series: 'perfd_namespace_events_total{instance="a",namespace="shop",event="cpu-time"}', values: 0+60000000000x40}
      - series: 'perfd_namespace_events_total{instance="a",namespace="shop",event="runqueue-wait"}'
        values: 0+45000000000x40
      # A host that does not count waiting must not dilute the ratio.
      - {series: 'perfd_namespace_events_total{instance="c",namespace="shop",event="cpu-time"}', values: 0+60000000000x40}
      - {series: 'perfd_namespace_events_total{instance="b",namespace="bank",event="cpu-time"}', values: 0+60000000000x40}
      - {series: 'perfd_namespace_events_total{instance="b",namespace="bank",event="runqueue-wait"}', values: 0+600x40}
      - {series: 'perfd_cgroup_cpu_periods_total{instance="a",cgroup="/x"}', values: 0+600x40}
      - {series: 'perfd_cgroup_cpu_throttled_periods_total{instance="a",cgroup="/x"}', values: 0+300x40}
      - {series: 'perfd_cgroup_cpu_periods_total{instance="b",cgroup="/x"}', values: 0+0x40}
      - {series: 'perfd_cgroup_cpu_throttled_periods_total{instance="b",cgroup="/x"}', values: 0+0x40}
      - {series: 'up{instance="a",job="perfd"}', values: 0+0x40}
      - {series: 'up{instance="b",job="perfd"}', values: 1+0x40}
      - {series: 'perfd_event_info{instance="a",event="cycles",status="starved"}', values: 1+0x40}
      - {series: 'perfd_event_info{instance="b",event="cycles",status="paused"}', values: 1+0x40}
      - {series: 'perfd_cgroups_untracked{instance="a"}', values: 3+0x40}
      - {series: 'perfd_cgroups_untracked{instance="b"}', values: 0+0x40}
      - {series: 'perfd_cgroups_folded_total{instance="a"}', values: 0+1x40}
      - {series: 'perfd_cgroups_folded_total{instance="b"}', values: 7+0x40}
      - {series: 'perfd_history_failed_writes_total{instance="a"}', values: 0+1x40}
      - {series: 'perfd_history_failed_writes_total{instance="b"}', values: 0 1+0x39}
      - {series: 'process_cpu_seconds_total{instance="a",job="perfd"}', values: 0+6x40}
      - {series: 'process_cpu_seconds_total{instance="b",job="perfd"}', values: 0+0.1x40}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 4m, exp_samples: []}
      - expr: 'count by (alertname, instance, namespace) (ALERTS{alertstate="firing"})'
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="PerfdNamespaceStarved",namespace="shop"}', value: 1}
          - {labels: '{alertname="PerfdCgroupThrottled",instance="a"}', value: 1}
          - {labels: '{alertname="PerfdDown",instance="a"}', value: 1}
          - {labels: '{alertname="PerfdEventStarved",instance="a"}', value: 1}
          - {labels: '{alertname="PerfdCgroupLimit",instance="a"}', value: 1}
          - {labels: '{alertname="PerfdSeriesLimit",instance="a"}', value: 1}
          - {labels: '{alertname="PerfdHistoryFailing",instance="a"}', value: 1}
          - {labels: '{alertname="PerfdCostly",instance="a"}', value: 1}
    alert_rule_test:
      - alertname: PerfdNamespaceStarved
        eval_time: 40m
        exp_alerts:
          - exp_labels: {namespace: shop, severity: warning}
            exp_annotations: {summary: shop waits for a CPU 75% as long as it runs.}
