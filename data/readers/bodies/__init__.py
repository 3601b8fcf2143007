"""Request bodies, whose senders are not trusted with the service's memory. Start at `body.py`."""
