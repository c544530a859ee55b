"""The Kafka shell around the core."""

import logging

logging.getLogger("dqwatch").addHandler(logging.NullHandler())
