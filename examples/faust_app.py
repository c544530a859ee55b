"""A Faust app with the monitor in it: MODEL=orders.dqw python examples/faust_app.py worker --without-web -l info"""

import os

import faust

from dqwatch.monitor.faust import add_monitor

topic = os.environ.get("TOPIC", "orders")
app = faust.App(f"shop.{topic}", broker=f"kafka://{os.environ.get('BROKER', 'localhost:9092')}")
add_monitor(app, os.environ["MODEL"], topic, metrics_port=int(os.environ.get("METRICS_PORT", "9474")))

if __name__ == "__main__":
    app.main()
