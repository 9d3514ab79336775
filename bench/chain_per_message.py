"""The usual design, as a peer: a Celery chain of three tasks for each message.

With BENCH_PASSES=6 the middle task is the rating paper's: one fp32 pass of the 12-layer base for each of six aspects.
"""

import os
from functools import cache

import psycopg
from celery import Celery

app = Celery(broker=os.environ.get("HYOBAN_BROKER_URL"), set_as_current=False)
app.conf.update(task_acks_late=True, task_ignore_result=True)


@cache
def _database():
    return psycopg.connect(os.environ["HYOBAN_DATABASE_URL"], autocommit=True)


@cache
def _model():
    import torch

    from hyoban.commands.train_rating import DEFAULT_BASE
    from pipeline.encoder.bases import load_base
    from pipeline.encoder.manifest import Architecture

    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    return load_base(Architecture(base=DEFAULT_BASE), DEFAULT_BASE)


@app.task(name="first")
def first_pass(text):
    return text


@app.task(name="second")
def rate(text):
    for _ in range(int(os.environ["BENCH_PASSES"])):
        body, tokenizer = _model()
        body(**tokenizer(text, truncation=True, return_tensors="pt"))
    return text


@app.task(name="third")
def store(text):
    _database().execute("INSERT INTO public.chained VALUES (%s)", [text])
