#!/bin/sh
# Publishes a synthetic review with redis-cli. It prints the entry's id once Redis has stored it.
exec redis-cli -e --no-auth-warning -u "$HYOBAN_BROKER_URL" XADD hyoban:inbox '*' json \
    '{"id": "r-1", "source": "shell", "subject": "hotel-42", "text": "部屋は清潔でしたが、朝食が冷めていました。"}'
