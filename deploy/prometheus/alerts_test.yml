# promtool test rules alerts_test.yml
rule_files: [alerts.yml]

tests:
  - name: a busy, healthy system raises nothing
    interval: 1m
    input_series:
      - {series: 'hyoban_server_up{server="database"}', values: 1x40}
      - {series: 'hyoban_server_up{server="broker"}', values: 1x10 0 1x28}
      - {series: hyoban_inbox, values: 400x40}
      - {series: 'hyoban_messages_total{stage="intake", outcome="done"}', values: 0+6000x40}
      - {series: 'hyoban_stage_blocked{stage="llm"}', values: 0x10 1x4 0x24}
      - {series: 'hyoban_backlog_oldest_seconds{stage="encoder"}', values: 800x40}
      - {series: hyoban_dead_letters, values: 7x20 2x19}
      - {series: 'hyoban_llm_calls_total{outcome="answered"}', values: 0+90x40}
      - {series: 'hyoban_llm_calls_total{outcome="failed"}', values: 0+10x40}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[40m])', eval_time: 40m, exp_samples: []}

  - name: the last intake goes away
    interval: 1m
    input_series:
      - {series: 'hyoban_server_up{server="database"}', values: 1x4 stale}
    alert_rule_test:
      - {alertname: HyobanIntakeMissing, eval_time: 9m}
      - alertname: HyobanIntakeMissing
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No intake answers. Start `hyoban intake`, or check the scrape."}

  - name: two intakes lose the database, and the inbox stands still
    interval: 1m
    input_series:
      - {series: 'hyoban_server_up{server="database", instance="a"}', values: 0x20}
      - {series: 'hyoban_server_up{server="database", instance="b"}', values: 0x20}
      - {series: 'hyoban_server_up{server="broker", instance="a"}', values: 1x20}
      - {series: 'hyoban_inbox{instance="a"}', values: 1+5x20}
    alert_rule_test:
      - alertname: HyobanServerDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, server: database}
            exp_annotations: {summary: "Intake cannot reach the database. Run `hyoban doctor`."}
      - alertname: HyobanInboxStuck
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "Messages wait in the broker and intake takes none. Read intake's log."}

  - name: a blocked stage is told apart from a slow one
    interval: 1m
    input_series:
      - {series: 'hyoban_stage_blocked{stage="llm"}', values: 1x30}
      - {series: 'hyoban_stage_blocked{stage="encoder"}', values: 0x30}
      - {series: 'hyoban_backlog_oldest_seconds{stage="llm"}', values: 0+60x30}
      - {series: 'hyoban_backlog_oldest_seconds{stage="encoder"}', values: 0+60x30}
    alert_rule_test:
      - alertname: HyobanStageBlocked
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, stage: llm}
            exp_annotations: {summary: "The llm stage is held up. `hyoban status` says why."}
      - alertname: HyobanBacklogOld
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, stage: encoder}
            exp_annotations: {summary: "The encoder stage is over 15 minutes behind. Add workers."}

  - name: one new dead letter is reported for half an hour
    interval: 1m
    input_series:
      - {series: hyoban_dead_letters, values: 0x4 1x40}
    alert_rule_test:
      - alertname: HyobanDeadLetters
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "There are new dead letters. Run `hyoban dead-letters list`."}
      - {alertname: HyobanDeadLetters, eval_time: 36m}

  - name: reused answers do not hide failing calls
    interval: 1m
    input_series:
      - {series: 'hyoban_llm_calls_total{outcome="answered"}', values: 0+7x20}
      - {series: 'hyoban_llm_calls_total{outcome="failed"}', values: 0+3x20}
      - {series: 'hyoban_llm_calls_total{outcome="reused"}', values: 0+1000x20}
    alert_rule_test:
      - alertname: HyobanLLMFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Over a fifth of the calls to the LLM fail. Run `hyoban doctor`."}
