"""Builds each day of the mart in Airflow 3. A day can be cleared and run again, or backfilled."""

from datetime import UTC, datetime
from pathlib import Path

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

with DAG("deliveries", schedule="@daily", start_date=datetime(2026, 6, 29, tzinfo=UTC), max_active_runs=1):
    BashOperator(
        task_id="run",
        bash_command='pipelines run --conf "day=$DAY"',
        env={"DAY": "{{ ds }}"},
        append_env=True,
        cwd=str(Path(__file__).resolve().parents[1]),
    )
