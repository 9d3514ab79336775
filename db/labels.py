"""Stored messages as training data."""

from sqlalchemy import Connection, text

from pipeline.messages import Message

# Where the writer gave a star for an aspect, it replaces the LLM's.
_LABELLED = text("""
    SELECT source, id, text, coalesce(llm.stars, '{}') || ratings AS ratings, meta -> 'split' AS split
    FROM messages, LATERAL (
        SELECT jsonb_object_agg(aspect, llm_star) AS stars FROM rating_results
        WHERE message_pk = pk AND llm_star IS NOT NULL
    ) AS llm
    WHERE kind = :kind AND text IS NOT NULL AND (ratings <> '{}' OR llm.stars IS NOT NULL)
    ORDER BY pk
""").execution_options(yield_per=10_000)  # fetched all at once, a large table would leave the transaction idle too long


def labelled_messages(connection: Connection, kind: str) -> list[Message]:
    return [
        Message.model_construct(source=source, id=id, kind=kind, text=text, ratings=ratings, meta={"split": split})
        for source, id, text, ratings, split in connection.execute(_LABELLED, {"kind": kind})
    ]
