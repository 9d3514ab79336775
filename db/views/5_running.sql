CREATE OR REPLACE VIEW public.llm_usage AS
SELECT day, model, count(*) AS calls, count(*) FILTER (WHERE outcome = 'answered') AS answered,
       count(*) FILTER (WHERE outcome = 'failed') AS failed, count(*) FILTER (WHERE outcome = 'lost') AS lost,
       sum(input_tokens) AS input_tokens, sum(output_tokens) AS output_tokens, sum(cost) AS cost
FROM hyoban_data.llm_calls
GROUP BY day, model;

COMMENT ON VIEW public.llm_usage IS 'One row for each LLM and day.';
COMMENT ON COLUMN public.llm_usage.day IS 'The date of the calls, in the configured time zone.';
COMMENT ON COLUMN public.llm_usage.model IS 'The LLM''s name.';
COMMENT ON COLUMN public.llm_usage.calls IS 'All calls, including those still in flight.';
COMMENT ON COLUMN public.llm_usage.answered IS 'Calls that the provider answered.';
COMMENT ON COLUMN public.llm_usage.failed IS 'Calls that ended in an error.';
COMMENT ON COLUMN public.llm_usage.lost IS 'Calls in flight when their worker died; they may have been billed.';
COMMENT ON COLUMN public.llm_usage.input_tokens IS 'As the provider reported them.';
COMMENT ON COLUMN public.llm_usage.output_tokens IS 'As the provider reported them.';
COMMENT ON COLUMN public.llm_usage.cost IS 'At the prices configured at the time; null if there were none.';

-- A pause that has just ended is still shown: the next call will most likely renew it.
CREATE OR REPLACE VIEW public.stage_status AS
SELECT backlog.stage, backlog.waiting, backlog.oldest_seconds, alive.*,
       CASE WHEN held THEN 'paused by an operator; run `hyoban resume ' || name || '`'
            WHEN paused_until > now() - interval '2 s' THEN pause_reason END AS paused
FROM public.backlog JOIN hyoban_data.stages ON name = backlog.stage, LATERAL (
    SELECT count(*) AS workers, array_remove(coalesce(array_agg(DISTINCT uses), '{}'), NULL) AS uses,
           array_remove(coalesce(array_agg(DISTINCT problem), '{}'), NULL) AS problems
    FROM hyoban_data.workers WHERE workers.stage = backlog.stage AND seen_at > now() - interval '15 s'
) AS alive;

COMMENT ON VIEW public.stage_status IS 'One row for each stage: its backlog, its workers and what holds it up.';
COMMENT ON COLUMN public.stage_status.stage IS 'llm, encoder or profile.';
COMMENT ON COLUMN public.stage_status.waiting IS 'As in backlog.';
COMMENT ON COLUMN public.stage_status.oldest_seconds IS 'As in backlog.';
COMMENT ON COLUMN public.stage_status.workers IS 'Workers heard from in the last 15 seconds.';
COMMENT ON COLUMN public.stage_status.uses IS 'The devices or LLMs that they use.';
COMMENT ON COLUMN public.stage_status.problems IS 'What they report as wrong.';
COMMENT ON COLUMN public.stage_status.paused IS 'Why the stage is paused; null if it is not.';

CREATE OR REPLACE VIEW public.throughput AS
SELECT date_trunc('minute', scored_at) AS minute, count(*) AS messages
FROM hyoban_data.profile_results
WHERE scored_at > now() - interval '24 hours'
GROUP BY 1;

COMMENT ON VIEW public.throughput IS 'Messages finished in each minute of the last 24 hours.';
COMMENT ON COLUMN public.throughput.minute IS 'The minute''s start. Idle minutes have no row.';
COMMENT ON COLUMN public.throughput.messages IS 'Stored messages whose last stage last ran in it.';
