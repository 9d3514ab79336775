-- A join on `= ANY(ARRAY[m.pk])` cannot be hashed, so Postgres looks up the results of the messages asked for. With a
-- plain `=` it reads every result to answer for one month, since it cannot know that a month's rows lie together.
CREATE OR REPLACE VIEW public.ratings AS
SELECT m.source, m.id, m.kind, m.subject, m.created_at, r.aspect, r.star, r.score, r.decided_by, r.llm_star,
       r.mentioned, r.evidence, r.model_version, m.day, (m.ratings ->> r.aspect)::float8 AS writer_star, m.text,
       m.meta, r.scored_at, m.month
FROM hyoban_data.messages m JOIN hyoban_data.rating_results r ON r.message_pk = ANY(ARRAY[m.pk]);

COMMENT ON VIEW public.ratings IS 'One row for each aspect of each message.';
COMMENT ON COLUMN public.ratings.source IS 'The system that published the message.';
COMMENT ON COLUMN public.ratings.id IS 'The message''s id within its source.';
COMMENT ON COLUMN public.ratings.kind IS 'The message''s kind.';
COMMENT ON COLUMN public.ratings.subject IS 'What is reviewed.';
COMMENT ON COLUMN public.ratings.created_at IS 'When the text was written, or else when it first arrived.';
COMMENT ON COLUMN public.ratings.aspect IS 'What this row rates.';
COMMENT ON COLUMN public.ratings.star IS 'The predicted star, 1 to 5.';
COMMENT ON COLUMN public.ratings.score IS 'The continuous estimate, 1 to 5. Average this, not star.';
COMMENT ON COLUMN public.ratings.decided_by IS 'llm, encoder (re-rated after the LLM), local (encoder alone) or fusion.';
COMMENT ON COLUMN public.ratings.llm_star IS 'The first pass''s star; null if no LLM rated the text.';
COMMENT ON COLUMN public.ratings.mentioned IS 'Whether the LLM found the aspect in the text; null with no LLM.';
COMMENT ON COLUMN public.ratings.evidence IS 'The LLM''s quotation; null unless the text really contains it.';
COMMENT ON COLUMN public.ratings.model_version IS 'What decided: the encoder''s content hash, LLM@prompt hash, or both.';
COMMENT ON COLUMN public.ratings.day IS 'The date of created_at in the configured time zone.';
COMMENT ON COLUMN public.ratings.writer_star IS 'The writer''s own star for this aspect, if the message had one.';
COMMENT ON COLUMN public.ratings.text IS 'The message''s text.';
COMMENT ON COLUMN public.ratings.meta IS 'The message''s meta, with any unknown keys.';
COMMENT ON COLUMN public.ratings.scored_at IS 'When this row was written.';
COMMENT ON COLUMN public.ratings.month IS 'The first day of day''s month. Filter on this, not on date_trunc.';

CREATE OR REPLACE VIEW public.profiles AS
SELECT m.source, m.id, p.label, p.likelihoods, p.model_version, p.mixed, p.cluster, m.kind, m.subject, m.created_at,
       m.day, p.scored_at, m.month
FROM hyoban_data.messages m JOIN hyoban_data.profile_results p ON p.message_pk = ANY(ARRAY[m.pk]);

COMMENT ON VIEW public.profiles IS 'One row for each message: how much it reads like each corpus.';
COMMENT ON COLUMN public.profiles.source IS 'The system that published the message.';
COMMENT ON COLUMN public.profiles.id IS 'The message''s id within its source.';
COMMENT ON COLUMN public.profiles.label IS 'The likeliest corpus; null if normalising left no words.';
COMMENT ON COLUMN public.profiles.likelihoods IS 'By corpus, summing to 1; empty if there is no label.';
COMMENT ON COLUMN public.profiles.model_version IS 'The profiler''s content hash.';
COMMENT ON COLUMN public.profiles.mixed IS 'Two corpora, such as F+L, when the product of their likelihoods is 0.23 or more.';
COMMENT ON COLUMN public.profiles.cluster IS 'The nearest of the profiler''s clusters of likelihoods.';
COMMENT ON COLUMN public.profiles.kind IS 'The message''s kind.';
COMMENT ON COLUMN public.profiles.subject IS 'What is reviewed.';
COMMENT ON COLUMN public.profiles.created_at IS 'When the text was written, or else when it first arrived.';
COMMENT ON COLUMN public.profiles.day IS 'The date of created_at in the configured time zone.';
COMMENT ON COLUMN public.profiles.scored_at IS 'When this row was written.';
COMMENT ON COLUMN public.profiles.month IS 'The first day of day''s month. Filter on this, not on date_trunc.';

CREATE OR REPLACE VIEW public.corpora AS
SELECT model_version, label, description, stance, logic, style, words FROM hyoban_data.corpus_notes;

COMMENT ON VIEW public.corpora IS 'How to read each profile label. Join to profiles on model_version and label.';
COMMENT ON COLUMN public.corpora.model_version IS 'The profiler''s content hash.';
COMMENT ON COLUMN public.corpora.label IS 'The corpus''s name.';
COMMENT ON COLUMN public.corpora.description IS 'What the corpus holds.';
COMMENT ON COLUMN public.corpora.stance IS 'For example neutral, critical or friendly.';
COMMENT ON COLUMN public.corpora.logic IS 'For example logical or emotional.';
COMMENT ON COLUMN public.corpora.style IS 'For example written or spoken.';
COMMENT ON COLUMN public.corpora.words IS 'The words most characteristic of the corpus.';

CREATE OR REPLACE VIEW public.diffusion_index AS
SELECT month, subject AS region, question, count(*) AS comments,
       avg(score - 1) * 25 AS predicted, count(judgement) AS judged, avg(judgement - 1) * 25 AS reported
FROM hyoban_data.messages m JOIN hyoban_data.rating_results r ON r.message_pk = ANY(ARRAY[m.pk])
WHERE aspect = '景気'
GROUP BY 1, 2, 3;

COMMENT ON VIEW public.diffusion_index IS 'The Economy Watchers index, 0 to 100: levels 5 to 1 weigh 1, 0.75, 0.5, 0.25 and 0.';
COMMENT ON COLUMN public.diffusion_index.month IS 'The first day of the month.';
COMMENT ON COLUMN public.diffusion_index.region IS 'The messages'' subject.';
COMMENT ON COLUMN public.diffusion_index.question IS 'present or outlook, from meta.question.';
COMMENT ON COLUMN public.diffusion_index.comments IS 'How many comments; the weight for averaging predicted over rows.';
COMMENT ON COLUMN public.diffusion_index.predicted IS 'The index from the model''s scores.';
COMMENT ON COLUMN public.diffusion_index.judged IS 'How many comments have the respondent''s judgement; the weight for reported.';
COMMENT ON COLUMN public.diffusion_index.reported IS 'The index from the respondents'' own judgements.';
