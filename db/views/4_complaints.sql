CREATE OR REPLACE VIEW public.low_ratings AS
SELECT r.source, r.id, r.kind, r.subject, r.created_at, r.day, r.month, r.aspect, r.star, r.score, r.decided_by,
       r.mentioned, r.evidence, r.text, r.writer_star, p.label, p.mixed, p.likelihoods
FROM public.ratings r LEFT JOIN public.profiles p USING (source, id)
WHERE r.star <= 2;

COMMENT ON VIEW public.low_ratings IS 'Ratings of one or two stars, with their evidence and the text''s profile.';
COMMENT ON COLUMN public.low_ratings.source IS 'The system that published the message.';
COMMENT ON COLUMN public.low_ratings.id IS 'The message''s id within its source.';
COMMENT ON COLUMN public.low_ratings.kind IS 'The message''s kind.';
COMMENT ON COLUMN public.low_ratings.subject IS 'What is reviewed.';
COMMENT ON COLUMN public.low_ratings.created_at IS 'When the text was written, or else when it first arrived.';
COMMENT ON COLUMN public.low_ratings.day IS 'The date of writing, in the configured time zone.';
COMMENT ON COLUMN public.low_ratings.month IS 'The first day of the month.';
COMMENT ON COLUMN public.low_ratings.aspect IS 'What is rated.';
COMMENT ON COLUMN public.low_ratings.star IS 'The predicted star, 1 or 2.';
COMMENT ON COLUMN public.low_ratings.score IS 'The continuous estimate; lower is worse.';
COMMENT ON COLUMN public.low_ratings.decided_by IS 'As in ratings.';
COMMENT ON COLUMN public.low_ratings.mentioned IS 'Whether the LLM found the aspect in the text; null with no LLM.';
COMMENT ON COLUMN public.low_ratings.evidence IS 'The LLM''s quotation; null with no LLM.';
COMMENT ON COLUMN public.low_ratings.text IS 'The message''s text.';
COMMENT ON COLUMN public.low_ratings.writer_star IS 'The writer''s own star for this aspect, if there is one.';
COMMENT ON COLUMN public.low_ratings.label IS 'The likeliest corpus; null until the text is profiled.';
COMMENT ON COLUMN public.low_ratings.mixed IS 'As in profiles.';
COMMENT ON COLUMN public.low_ratings.likelihoods IS 'As in profiles.';

-- The bounds are Wilson's at 95%: z = 1.96, so z^2 = 3.84. They are too narrow for a count of one or two.
CREATE OR REPLACE VIEW public.low_rating_jumps AS
WITH latest AS (
    SELECT day FROM hyoban_data.messages WHERE created_at <= now() AND text IS NOT NULL ORDER BY created_at DESC LIMIT 1
), counts AS (
    SELECT kind, subject, aspect,
           nullif(count(*) FILTER (WHERE recent), 0) AS ratings,
           count(*) FILTER (WHERE recent AND star <= 2) AS low,
           nullif(count(*) FILTER (WHERE NOT recent), 0) AS ratings_before,
           count(*) FILTER (WHERE NOT recent AND star <= 2) AS low_before
    FROM (SELECT *, day > (TABLE latest) - 7 AS recent FROM public.ratings) r
    WHERE day BETWEEN (TABLE latest) - 34 AND (TABLE latest) AND subject IS NOT NULL
    GROUP BY subject, aspect, kind
), bounds AS (
    SELECT *, low::float8 / ratings AS share, low_before::float8 / ratings_before AS share_before,
           (low + 1.92 - 1.96 * sqrt(low::float8 * (ratings - low) / ratings + 0.96)) / (ratings + 3.84)
         - (low_before + 1.92 + 1.96 * sqrt(low_before::float8 * (ratings_before - low_before) / ratings_before + 0.96))
           / (ratings_before + 3.84) AS margin
    FROM counts
    WHERE low >= 3
)
SELECT (TABLE latest) AS as_of, * FROM bounds WHERE margin > 0;

COMMENT ON VIEW public.low_rating_jumps IS 'Where low ratings are surely more common in the last 7 days than in the 28 before.';
COMMENT ON COLUMN public.low_rating_jumps.as_of IS 'The last of the 7 days: that of the newest message.';
COMMENT ON COLUMN public.low_rating_jumps.kind IS 'The messages'' kind.';
COMMENT ON COLUMN public.low_rating_jumps.subject IS 'What is reviewed.';
COMMENT ON COLUMN public.low_rating_jumps.aspect IS 'What is rated.';
COMMENT ON COLUMN public.low_rating_jumps.ratings IS 'Ratings in the last 7 days.';
COMMENT ON COLUMN public.low_rating_jumps.low IS 'How many of them have one or two stars; at least 3.';
COMMENT ON COLUMN public.low_rating_jumps.ratings_before IS 'Ratings in the 28 days before those.';
COMMENT ON COLUMN public.low_rating_jumps.low_before IS 'How many of them have one or two stars.';
COMMENT ON COLUMN public.low_rating_jumps.share IS 'low / ratings.';
COMMENT ON COLUMN public.low_rating_jumps.share_before IS 'low_before / ratings_before.';
COMMENT ON COLUMN public.low_rating_jumps.margin IS 'The gap between the shares'' 95% Wilson intervals. Sort by this.';
