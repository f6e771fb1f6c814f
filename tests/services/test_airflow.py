"""The deliveries example's DAG, in the Airflow that $AIRFLOW names."""

import os
import shutil
import subprocess
from pathlib import Path

from harness import Project


def test_a_day_that_is_run_twice_gives_the_same_mart(tmp_path):
    project = Project(tmp_path / "project")
    example = Path(__file__).parents[2] / "examples/deliveries"
    shutil.copytree(example, project.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns("warehouse"))
    env = {
        "PATH": f"{Path(os.environ['PIPELINES']).parent}:{os.environ['PATH']}",
        "AIRFLOW_HOME": str(tmp_path / "airflow"),
        "AIRFLOW__CORE__DAGS_FOLDER": str(project.root / "dags"),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
    }
    subprocess.run([os.environ["AIRFLOW"], "db", "migrate"], env=env, check=True)
    marts = []
    for _ in range(2):
        subprocess.run([os.environ["AIRFLOW"], "dags", "test", "deliveries", "2026-06-29"], env=env, check=True)
        marts.append(project.rows("SELECT * FROM zone_lateness"))
    assert marts[0] == marts[1]
    assert {row.split(",")[0] for row in marts[0]} == {"2026-06-29"}
    assert project.rows("SELECT status FROM event_log() WHERE event = 'run'") == ["succeeded"] * 2
