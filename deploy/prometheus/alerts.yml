# Every intake serves the same gauges of the whole system, so they are combined with max or min, never summed.
groups:
  - name: hyoban
    rules:
      - alert: HyobanIntakeMissing
        expr: absent(hyoban_server_up)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No intake answers. Start `hyoban intake`, or check the scrape.

      - alert: HyobanServerDown
        expr: min by (server) (hyoban_server_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Intake cannot reach the {{ $labels.server }}. Run `hyoban doctor`.

      - alert: HyobanInboxStuck
        expr: max(hyoban_inbox) > 0 unless sum(rate(hyoban_messages_total{stage="intake"}[5m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Messages wait in the broker and intake takes none. Read intake's log.

      - alert: HyobanStageBlocked
        expr: max by (stage) (hyoban_stage_blocked) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.stage }} stage is held up. `hyoban status` says why.

      - alert: HyobanBacklogOld
        expr: max by (stage) (hyoban_backlog_oldest_seconds) > 900 unless max by (stage) (hyoban_stage_blocked) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.stage }} stage is over 15 minutes behind. Add workers.

      - alert: HyobanDeadLetters
        expr: max(hyoban_dead_letters) > min(min_over_time(hyoban_dead_letters[30m]))
        labels: {severity: warning}
        annotations:
          summary: There are new dead letters. Run `hyoban dead-letters list`.

      - alert: HyobanLLMFailing
        expr: >-
          sum(rate(hyoban_llm_calls_total{outcome="failed"}[5m]))
          / sum(rate(hyoban_llm_calls_total{outcome!="reused"}[5m])) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over a fifth of the calls to the LLM fail. Run `hyoban doctor`.
