"""Kafka, on librdkafka's mock cluster, which runs in this process and shares the same cores."""

import json
import re
import shutil
import statistics
import subprocess
import threading
import time
from pathlib import Path

from confluent_kafka import Producer
from measure import Bench, median, release_build, timed

DECODED = "SELECT o.* FROM (SELECT from_json(CAST(value AS STRING), 'id BIGINT, shop STRING, cents BIGINT') o FROM {})"


def mock_broker() -> tuple[Producer, str]:
    producer = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    broker = next(iter(producer.list_topics(timeout=10).brokers.values()))
    return producer, f"{broker.host}:{broker.port}"


def stream(servers: str) -> str:
    return f"STREAM read_kafka(bootstrapServers => '{servers}', subscribePattern => 'orders.*')"


def order(number: int) -> str:
    return json.dumps({"id": number, "shop": f"shop {number * 7919 % 1000}", "cents": number * 104729 % 100_000})


def kafka_throughput(bench: Bench) -> None:
    """The mock keeps 5 MiB of a partition and gives a topic four, so there are many topics."""
    (producer, servers), count, consumer = mock_broker(), bench.rows * 2 // 5, release_build("bare-consumer")
    for number in range(count):
        producer.produce(f"orders-{number // 125_000}", order(number), key=str(number))
        if number % 50_000 == 0:
            producer.flush()
    producer.flush()
    for label, query in [("as they are", "SELECT * FROM {}"), ("decoded", DECODED)]:
        folder = bench.project("kafka", f"CREATE STREAMING TABLE t AS {query.format(stream(servers))}")
        rounds = [(bench.run_afresh(folder), timed([consumer, servers, str(count)], folder)) for _ in range(5)]
        ours, bare = (median(list(column)).seconds for column in zip(*rounds))
        assert bench.query(folder, "SELECT count(*) FROM t") == [count]
        print(f"{count} records {label}: {ours:.2f} s; a bare consumer {bare:.2f} s; {bare / ours:.0%} of its rate")
    shutil.rmtree(folder)


def resident_megabytes(process: int) -> int:
    return int(Path(f"/proc/{process}/status").read_text().split("VmRSS:")[1].split()[0]) // 1000


def kafka_delay(bench: Bench) -> None:
    """A thousand records a second go to bronze and on to gold. One has arrived when gold's commit is logged."""
    producer, servers = mock_broker()
    sql = f"""CREATE STREAMING TABLE bronze AS {DECODED.format(stream(servers))};
        CREATE MATERIALIZED VIEW gold AS SELECT shop, count(*) AS orders, sum(cents) AS cents FROM bronze GROUP BY shop"""
    folder = bench.project("delay", sql)
    sent: list[float] = []
    arrived: list[float] = []
    producer.list_topics("orders", timeout=10)
    run = subprocess.Popen([bench.binary, "run", "--continuous"], cwd=folder, stderr=subprocess.PIPE, text=True)

    def follow() -> None:
        in_bronze = 0
        for line in run.stderr or []:
            if rows := re.search(r"bronze: wrote ([\d,]+) row", line):
                in_bronze += int(rows[1].replace(",", ""))
            elif "gold: wrote" in line:
                arrived.extend([time.perf_counter()] * (in_bronze - len(arrived)))

    threading.Thread(target=follow, daemon=True).start()
    start, memory = time.perf_counter(), []
    for number in range(bench.minutes * 60_000):
        if number % 10 == 0:
            time.sleep(max(0, start + number / 1000 - time.perf_counter()))
        sent.append(time.perf_counter())
        producer.produce("orders", order(number), key=str(number))
        if number % 1000 == 999:
            producer.poll(0)
            memory.append(resident_megabytes(run.pid))
    producer.flush()
    while len(arrived) < len(sent) and run.poll() is None:
        time.sleep(0.1)
    run.terminate()
    assert run.wait() == 0 and bench.query(folder, "SELECT sum(orders) FROM gold") == [len(sent)]
    delays = statistics.quantiles([end - begin for begin, end in zip(sent, arrived)], n=100)
    print(f"from record to gold: median {delays[49]:.2f} s; 99th percentile {delays[98]:.2f} s")
    print(f"  median MB in each minute: {[statistics.median(memory[i : i + 60]) for i in range(0, len(memory), 60)]}")
