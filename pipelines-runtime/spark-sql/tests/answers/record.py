"""Records Spark's answers in the .jsonl files given, for the cases that have none yet.

A case is a line such as {"sql": "SELECT 1 / 2"}, with "zone" if the session's is not UTC.
Needs pyspark and Java: python record.py numbers.jsonl
"""

import json
import os
import re
import sys
from pathlib import Path
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession
from pyspark.sql.functions import col


def start() -> SparkSession:
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    spark = (
        SparkSession.builder.master("local[1]")
        .config("spark.ui.enabled", "false")
        .config("spark.sql.shuffle.partitions", "1")
        .config("spark.sql.adaptive.enabled", "false")
        .config("spark.sql.session.timeZone", "UTC")
        .getOrCreate()
    )
    spark.sparkContext.setLogLevel("OFF")
    for view in (Path(__file__).parent / "tables.sql").read_text().split(";\n")[:-1]:
        spark.sql(view)
    return spark


def answer(spark: SparkSession, sql: str) -> dict[str, Any]:
    try:
        frame = spark.sql(sql)
        numbered = frame.toDF(*(f"c{index}" for index in range(len(frame.columns))))
        rows = numbered.select([col(name).cast("string") for name in numbered.columns]).collect()
    except PySparkException as error:
        return {"error": error.getCondition() or type(error).__name__}
    except Py4JJavaError as error:  # Some of Java's own exceptions come through unwrapped.
        return {"error": type(error).__name__}
    return {
        "names": [name if re.fullmatch(r"[^\W\d]\w*", name) and name in sql else None for name in frame.columns],
        "types": [field.dataType.simpleString().replace(" ", "").lower() for field in frame.schema],
        "rows": [list(row) for row in rows],
    }


def main() -> None:
    spark = start()
    for file in map(Path, sys.argv[1:]):
        cases = [json.loads(line) for line in file.read_text().split("\n") if line]
        for case in cases:
            if "rows" not in case and "error" not in case:
                spark.conf.set("spark.sql.session.timeZone", case.get("zone", "UTC"))
                case.update(answer(spark, case["sql"]))
        lines = (json.dumps(case, ensure_ascii=False, separators=(",", ":")) for case in cases)
        file.write_text("".join(f"{line}\n" for line in lines))
    spark.stop()


if __name__ == "__main__":
    main()
