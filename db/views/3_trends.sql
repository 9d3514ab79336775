CREATE OR REPLACE VIEW public.rating_trend AS
SELECT month, day, kind, subject, aspect, count(*) AS ratings, avg(score) AS average,
       count(*) FILTER (WHERE star <= 2) AS low
FROM public.ratings
GROUP BY day, subject, aspect, kind, month;

COMMENT ON VIEW public.rating_trend IS 'One row for each subject, aspect and day.';
COMMENT ON COLUMN public.rating_trend.month IS 'The first day of the month.';
COMMENT ON COLUMN public.rating_trend.day IS 'The date of writing, in the configured time zone.';
COMMENT ON COLUMN public.rating_trend.kind IS 'The messages'' kind.';
COMMENT ON COLUMN public.rating_trend.subject IS 'What is reviewed.';
COMMENT ON COLUMN public.rating_trend.aspect IS 'What is rated.';
COMMENT ON COLUMN public.rating_trend.ratings IS 'How many ratings; the weight for averaging over rows.';
COMMENT ON COLUMN public.rating_trend.average IS 'The mean score, 1 to 5.';
COMMENT ON COLUMN public.rating_trend.low IS 'How many have one or two stars.';

CREATE OR REPLACE VIEW public.profile_mix AS
SELECT month, day, kind, subject, label, count(*) AS messages, count(mixed) AS mixed
FROM public.profiles
GROUP BY day, subject, label, kind, month;

COMMENT ON VIEW public.profile_mix IS 'One row for each subject, profile label and day. A label is not a sentiment.';
COMMENT ON COLUMN public.profile_mix.month IS 'The first day of the month.';
COMMENT ON COLUMN public.profile_mix.day IS 'The date of writing, in the configured time zone.';
COMMENT ON COLUMN public.profile_mix.kind IS 'The messages'' kind.';
COMMENT ON COLUMN public.profile_mix.subject IS 'What is reviewed.';
COMMENT ON COLUMN public.profile_mix.label IS 'The likeliest corpus; null for texts with no words.';
COMMENT ON COLUMN public.profile_mix.messages IS 'How many messages have this label.';
COMMENT ON COLUMN public.profile_mix.mixed IS 'How many of them are nearly as like a second corpus.';

CREATE OR REPLACE VIEW public.writer_agreement AS
SELECT month, kind, subject, aspect, decided_by, model_version, count(*) AS compared,
       avg((abs(star - writer_star) <= 0.5)::int::float8) AS exact,
       avg((abs(star - writer_star) <= 1)::int::float8) AS within_one,
       avg(score - writer_star) AS bias, sqrt(avg((score - writer_star) ^ 2)) AS rmse
FROM public.ratings
WHERE writer_star IS NOT NULL
GROUP BY subject, aspect, month, kind, decided_by, model_version;

COMMENT ON VIEW public.writer_agreement IS 'Predictions against the writers'' own stars, by month.';
COMMENT ON COLUMN public.writer_agreement.month IS 'The first day of the month.';
COMMENT ON COLUMN public.writer_agreement.kind IS 'The messages'' kind.';
COMMENT ON COLUMN public.writer_agreement.subject IS 'What is reviewed.';
COMMENT ON COLUMN public.writer_agreement.aspect IS 'What is rated.';
COMMENT ON COLUMN public.writer_agreement.decided_by IS 'As in ratings.';
COMMENT ON COLUMN public.writer_agreement.model_version IS 'As in ratings.';
COMMENT ON COLUMN public.writer_agreement.compared IS 'How many ratings have a writer''s star; the weight over rows.';
COMMENT ON COLUMN public.writer_agreement.exact IS 'The share whose star is the writer''s, to within half a star.';
COMMENT ON COLUMN public.writer_agreement.within_one IS 'The share at most one star away.';
COMMENT ON COLUMN public.writer_agreement.bias IS 'The mean of score less the writer''s star.';
COMMENT ON COLUMN public.writer_agreement.rmse IS 'The root mean square of that difference.';
