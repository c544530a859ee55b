"""Copy a topic to TOPIC.repaired and do nothing else: python copy_loops.py LIBRARY BROKERS TOPIC"""

import sys


def confluent(brokers, topic):
    from confluent_kafka import Consumer, Producer

    consumer = Consumer({"bootstrap.servers": brokers, "group.id": topic, "auto.offset.reset": "earliest"})
    producer, output = Producer({"bootstrap.servers": brokers}), f"{topic}.repaired"
    consumer.subscribe([topic])
    while True:
        for message in consumer.consume(5000, 0.05):
            producer.produce(output, message.value(), message.key(), message.partition())
        producer.flush()


def transactional(brokers, topic):
    """With what dqwatch promises: exactly once, across rebalances, with headers and timestamps."""
    from confluent_kafka import Consumer, Producer

    settings = {"group.id": topic, "auto.offset.reset": "earliest", "enable.auto.commit": False}
    consumer = Consumer({"bootstrap.servers": brokers, **settings})
    producer, output = Producer({"bootstrap.servers": brokers, "transactional.id": topic}), f"{topic}.repaired"
    producer.init_transactions()
    consumer.subscribe([topic])
    while True:
        producer.begin_transaction()
        for _ in range(16_384):
            if (message := consumer.poll(0.05)) is None:
                break
            more = {"timestamp": message.timestamp()[1], "headers": message.headers()}
            producer.produce(output, message.value(), message.key(), message.partition(), **more)
        reached = [place for place in consumer.position(consumer.assignment()) if place.offset >= 0]
        producer.send_offsets_to_transaction(reached, consumer.consumer_group_metadata())
        producer.commit_transaction()


def quix(brokers, topic):
    from quixstreams import Application

    app = Application(brokers, consumer_group=topic, auto_offset_reset="earliest", use_changelog_topics=False)
    source, output = (
        app.topic(n, value_serializer="bytes", value_deserializer="bytes") for n in (topic, f"{topic}.repaired")
    )
    app.dataframe(source).to_topic(output)
    app.run()


def faust(brokers, topic):
    import faust

    app = faust.App(topic, broker=f"kafka://{brokers}", key_serializer="raw", value_serializer="raw")
    output = app.topic(f"{topic}.repaired")

    @app.agent(app.topic(topic), name="copy")
    async def copy(stream):
        async for key, value in stream.items():
            await output.send(key=key, value=value)

    sys.argv[1:] = ["worker", "--without-web"]
    app.main()


if __name__ == "__main__":
    {"confluent": confluent, "transactional": transactional, "quix": quix, "faust": faust}[sys.argv[1]](*sys.argv[2:])
