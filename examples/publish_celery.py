"""Publishes a synthetic review as a Celery task. Needs `pip install "celery[redis]"`."""

import os

from celery import Celery

review = {"id": "r-1", "source": "celery", "subject": "hotel-42", "text": "部屋は清潔でしたが、朝食が冷めていました。"}

with Celery(broker=os.environ["HYOBAN_BROKER_URL"]) as app:
    app.conf.broker_transport_options = {"confirm_publish": True}  # for RabbitMQ; Redis always answers
    app.send_task("hyoban.ingest", [review])  # or [[review, another, ...]]
