"""Publishes a synthetic review to RabbitMQ. Needs `pip install "pika<2"`."""

import json
import os
import re

import pika

review = {"id": "r-1", "source": "amqp", "subject": "hotel-42", "text": "部屋は清潔でしたが、朝食が冷めていました。"}

# Celery's URLs spell the default virtual host as a second slash, which pika reads as an empty name.
url = re.sub("//$", "/%2F", os.environ["HYOBAN_BROKER_URL"])

with pika.BlockingConnection(pika.URLParameters(url)) as connection:
    channel = connection.channel()
    channel.queue_declare("hyoban.inbox", passive=True)  # intake creates it; this fails until it has
    channel.confirm_delivery()  # from here on, publishing raises unless RabbitMQ has stored the message
    properties = pika.BasicProperties(content_type="application/json", delivery_mode=pika.DeliveryMode.Persistent)
    channel.basic_publish("", "hyoban.inbox", json.dumps(review), properties, mandatory=True)
