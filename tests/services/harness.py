"""Drives the binary that $PIPELINES names, in a project of its own."""

import os
import subprocess


class Project:
    def __init__(self, root):
        self.root, self.env = root, {}
        for folder in ["transformations", "in"]:
            (root / folder).mkdir(parents=True)
        (root / "pipeline.yml").write_text("name: test\n")

    def sql(self, text):
        (self.root / "transformations/p.sql").write_text(text)

    def start(self, *args):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([os.environ["PIPELINES"], *args], cwd=self.root, env=self.env, text=True, **pipes)

    def cli(self, *args, status=0):
        process = self.start(*args)
        out, err = process.communicate()
        assert process.returncode == status, err
        return out, err

    def rows(self, sql):
        return sorted(self.cli("query", sql, "--format", "csv")[0].splitlines()[1:])
