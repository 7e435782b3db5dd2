"""Writes and reads Avro with Confluent's own client: `peer.py write|read BROKERS REGISTRY TOPIC`."""

import json
import sys
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition
from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
    header_schema_id_serializer,
    topic_subject_name_strategy,
)
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

action, brokers, url, topic = sys.argv[1:]
registry = SchemaRegistryClient({"url": url})
BY_TOPIC = {"subject.name.strategy": topic_subject_name_strategy}


def record(name, **fields):
    listed = [{"name": key, **(it[0] if isinstance(it, tuple) else {"type": it})} for key, it in fields.items()]
    return {"type": "record", "name": name, "namespace": "shop", "fields": listed}


def logical(primitive, name, **more):
    return {"type": primitive, "logicalType": name, **more}


def write():
    address = Schema(json.dumps(record("Address", city="string")), "AVRO")
    registry.register_schema("shared/address", address)
    optional = {"default": None}
    first = record("Order", orderId="int", at=logical("long", "timestamp-millis"), weight="float", gone="string")
    second = record(
        "Order",
        at=logical("long", "timestamp-micros"),
        orderId="long",
        weight="double",
        remark=({"type": ["null", "string"], "aliases": ["note"], **optional},),
        price=({"type": ["null", logical("bytes", "decimal", precision=9, scale=2)], **optional},),
        token=({"type": ["null", logical("string", "uuid")], **optional},),
        day=({"type": ["null", logical("int", "date")], **optional},),
        hour=({"type": ["null", logical("int", "time-millis")], **optional},),
        state=({"type": {"type": "enum", "name": "State", "symbols": ["NEW", "IN_TRANSIT"]}, "default": "NEW"},),
        counts=({"type": {"type": "map", "values": {"type": "array", "items": "int"}}, "default": {}},),
        payment=({"type": ["null", record("Card", last="int"), record("Cash")], **optional},),
        address=({"type": ["null", "shop.Address"], **optional},),
    )
    second = Schema(json.dumps(second), "AVRO", [SchemaReference("shop.Address", "shared/address", 1)])
    at = datetime(2024, 5, 1, 12, 0, 0, 250_000, tzinfo=UTC)
    full = {
        "orderId": 2**40,
        "at": at,
        "weight": 0.1,
        "remark": "zoë",
        "price": Decimal("-12.50"),
        "token": UUID(int=7),
        "day": date(1969, 12, 31),
        "hour": time(23, 59, 1, 5000),
        "state": "IN_TRANSIT",
        "counts": {"7": [1, -2]},
        "payment": ("shop.Card", {"last": 42}),
        "address": {"city": "Oslo"},
    }
    old = {"orderId": 1, "at": at, "weight": 0.5, "gone": "x"}
    in_header = {**BY_TOPIC, "schema.id.serializer": header_schema_id_serializer}
    producer = Producer({"bootstrap.servers": brokers})
    keys = AvroSerializer(registry, '"long"', conf=BY_TOPIC)
    for schema, value, conf in [
        (json.dumps(first), old, BY_TOPIC),
        (second, full, BY_TOPIC),
        (json.dumps(first), old, BY_TOPIC),
        (second, full, in_header),
    ]:
        context = SerializationContext(topic, MessageField.VALUE, [])
        encoded = AvroSerializer(registry, schema, conf=conf)(value, context)
        key = keys(value["orderId"], SerializationContext(topic, MessageField.KEY))
        producer.produce(topic, encoded, key, headers=context.headers)
    assert producer.flush(60) == 0


def read():
    settings = {"group.id": "peer", "enable.partition.eof": True, "enable.auto.commit": False}
    consumer = Consumer({"bootstrap.servers": brokers, **settings})
    consumer.assign([TopicPartition(topic, 0, 0)])
    decode = AvroDeserializer(registry, conf=BY_TOPIC)
    while not (message := consumer.poll(60)).error():
        value = decode(message.value(), SerializationContext(topic, MessageField.VALUE))
        print(json.dumps(value, default=lambda it: f"{type(it).__name__} {it}"))
    assert message.error().code() == KafkaError._PARTITION_EOF


{"write": write, "read": read}[action]()
