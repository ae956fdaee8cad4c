# Recording and alerting rules for hosts that run perfd, scraped as the job "perfd".
# Name this file under rule_files in prometheus.yml.
groups:
  - name: perfd-usage
    rules:
      # CPUs in use.
      - record: instance:perfd_cpus:rate5m
        expr: sum by (instance) (rate(perfd_host_events_total{event="cpu-time"}[5m])) / 1e9
      - record: namespace:perfd_cpus:rate5m
        expr: sum by (namespace) (rate(perfd_namespace_events_total{event="cpu-time"}[5m])) / 1e9
      - record: slice:perfd_cpus:rate5m
        expr: sum by (slice) (rate(perfd_slice_events_total{event="cpu-time",slice!~".*-pod.{32,}"}[5m])) / 1e9
      - record: unit:perfd_cpus:rate5m
        expr: sum by (unit) (rate(perfd_unit_events_total{event="cpu-time",unit!~".*[.]scope"}[5m])) / 1e9

      # Seconds spent waiting for a CPU, per second on one, on the hosts that count runqueue-wait.
      - record: namespace:perfd_wait_per_run:ratio_rate5m
        expr: |
          sum by (namespace) (rate(perfd_namespace_events_total{event="runqueue-wait"}[5m]))
          / (sum by (namespace) (
              rate(perfd_namespace_events_total{event="cpu-time"}[5m])
              and ignoring (event) perfd_namespace_events_total{event="runqueue-wait"}
            ) > 0)

      - record: namespace:perfd_instructions_per_cycle:ratio_rate5m
        expr: |
          sum by (namespace) (rate(perfd_namespace_events_total{event="instructions"}[5m]))
          / (sum by (namespace) (rate(perfd_namespace_events_total{event="cycles"}[5m])) > 0)

  - name: perfd-workloads
    rules:
      - alert: PerfdNamespaceStarved
        expr: namespace:perfd_wait_per_run:ratio_rate5m > 0.5 and namespace:perfd_cpus:rate5m > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }} waits for a CPU {{ $value | humanizePercentage }} as long as it runs."
      # This needs Context=cpu in the [Metrics] section of perfd.conf.
      - alert: PerfdCgroupThrottled
        expr: rate(perfd_cgroup_cpu_throttled_periods_total[5m]) / rate(perfd_cgroup_cpu_periods_total[5m]) > 0.25
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.cgroup }} uses up its CPU quota in {{ $value | humanizePercentage }} of periods."

  - name: perfd-health
    rules:
      - alert: PerfdDown
        expr: up{job="perfd"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: perfd cannot be scraped. See systemctl status perfd.
      - alert: PerfdEventStarved
        expr: group by (instance, job, event) (perfd_event_info{status="starved"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.event }} is not measured: other programs hold the hardware counters."
      - alert: PerfdCgroupLimit
        expr: perfd_cgroups_untracked > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Some cgroups are charged to an ancestor. Raise MaxCgroups in [Counting].
      - alert: PerfdSeriesLimit
        expr: increase(perfd_cgroups_folded_total[10m]) > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: Some cgroups have no series of their own. Raise MaxCgroups or MaxSums in [Metrics].
      - alert: PerfdHistoryFailing
        expr: increase(perfd_history_failed_writes_total[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The history cannot be written. See perfctl status.
      - alert: PerfdCostly
        expr: rate(process_cpu_seconds_total{job="perfd"}[10m]) > 0.05
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "perfd uses {{ $value | humanizePercentage }} of a CPU. Look for a job that was left running."
