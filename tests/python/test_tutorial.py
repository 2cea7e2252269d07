"""Follows docs/tutorial.md. In what a command prints, "..." stands for any lines."""

import re
import shlex

from kit import ROOT, apply_diff, launch

BLOCKS = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)


def test_each_command_prints_what_the_page_shows(tmp_path):
    script = tmp_path / "ring.py"
    statuses = []
    for language, text in BLOCKS:
        if language == "python":
            script.write_text(text)
        elif language == "diff":
            script.write_text(apply_diff(script.read_text(), text))
        elif language == "console":
            command, shown = text.removeprefix("$ drypod ").split("\n", 1)
            ended = launch(*shlex.split(command), cwd=tmp_path)
            pattern = ".*".join(map(re.escape, shown.split("...\n")))
            assert re.fullmatch(pattern, ended.stderr + ended.stdout, re.DOTALL), ended.stderr
            statuses.append(ended.returncode)
    assert statuses == [0, 1, 0, 0, 0]
    assert list(tmp_path.glob("logs/plugins/profile/*/*.xplane.pb"))
