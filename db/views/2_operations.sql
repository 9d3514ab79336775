CREATE OR REPLACE VIEW public.dead_letters AS
SELECT stage, reason, payload, failed_at, pk AS number, source, id FROM hyoban_data.rejects;

COMMENT ON VIEW public.dead_letters IS 'Messages that could not be accepted or finished.';
COMMENT ON COLUMN public.dead_letters.stage IS 'intake, llm, encoder or profile.';
COMMENT ON COLUMN public.dead_letters.reason IS 'The field, limit or failure at fault.';
COMMENT ON COLUMN public.dead_letters.payload IS 'The original bytes.';
COMMENT ON COLUMN public.dead_letters.failed_at IS 'When it became a dead letter.';
COMMENT ON COLUMN public.dead_letters.number IS 'What the hyoban dead-letters commands call it.';
COMMENT ON COLUMN public.dead_letters.source IS 'The message''s source, if it could be read.';
COMMENT ON COLUMN public.dead_letters.id IS 'The message''s id, if it could be read.';

CREATE OR REPLACE VIEW public.backlog AS
SELECT s.name AS stage, w.waiting, coalesce(extract(epoch FROM now() - w.oldest), 0)::float8 AS oldest_seconds
FROM hyoban_data.stages s,
     LATERAL (SELECT count(*) AS waiting, min(queued_at) AS oldest FROM hyoban_data.work WHERE stage = s.name) w;

COMMENT ON VIEW public.backlog IS 'One row for each stage: what it has yet to finish.';
COMMENT ON COLUMN public.backlog.stage IS 'llm, encoder or profile.';
COMMENT ON COLUMN public.backlog.waiting IS 'Messages at this stage, including those being worked on.';
COMMENT ON COLUMN public.backlog.oldest_seconds IS 'How long ago the oldest of them was accepted; 0 if there is none.';
