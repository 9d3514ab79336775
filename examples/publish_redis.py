"""Publishes a synthetic review to Redis. Needs `pip install redis`."""

import json
import os

import redis

review = {"id": "r-1", "source": "python", "subject": "hotel-42", "text": "部屋は清潔でしたが、朝食が冷めていました。"}

with redis.Redis.from_url(os.environ["HYOBAN_BROKER_URL"]) as client:
    client.xadd("hyoban:inbox", {"json": json.dumps(review)})  # no maxlen: trimming would drop unread messages
