"""The queue that publishers write to."""

from urllib.parse import urlsplit

from pipeline.errors import HyobanError
from pipeline.settings import Settings
from worker.inbox.interface import Inbox


def open_inbox(settings: Settings) -> Inbox:
    """Connects on first use."""
    url = settings.url("broker")
    scheme = urlsplit(url).scheme
    if scheme in ("redis", "rediss", "redis+socket"):
        from worker.inbox.redis_stream import RedisInbox

        return RedisInbox(url)
    if scheme in ("amqp", "amqps"):
        from worker.inbox.rabbitmq import RabbitInbox

        return RabbitInbox(url)
    raise HyobanError("HYOBAN_BROKER_URL must start with redis://, rediss://, redis+socket://, amqp:// or amqps://")
