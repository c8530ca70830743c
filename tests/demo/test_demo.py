import json
import shlex
import shutil
from collections import Counter


def states(cli, folder):
    return Counter(
        side["state"] for side in json.loads(cli("-C", folder, "sides", "--format", "json").stdout)
    )


def test_the_demo_ends_in_a_report_and_can_be_tried_and_run_again(tmp_path, cli):
    folder = tmp_path / "my demo"
    printed = cli("demo", folder).stdout
    assert "synthetic" in printed and str(folder / "export/validation/report.html") in printed
    assert states(cli, folder) == {"verified": 160, "annotated": 8, "new": 16}
    metrics = json.loads((folder / "export/validation/metrics.json").read_text())
    assert 0 < metrics["eer"] < 0.2 and metrics["cllr"] < 0.7

    commands = [shlex.split(line) for line in printed.splitlines() if " -C " in line]
    assert {"annotate", "verify", "export"} <= {command[3] for command in commands}
    for program, *arguments in commands:
        assert shutil.which(program)
        if arguments[2] in ("annotate", "verify"):  # these need a terminal
            arguments.append("--help")
        assert cli(*arguments).stdout

    shutil.rmtree(folder / "export")  # as if it had been interrupted
    again = cli("demo", folder).stdout
    assert "export-3" in again and (folder / "export/validation/report.html").is_file()
    assert states(cli, folder) == {"verified": 160, "annotated": 8, "new": 16}
    assert cli("demo", folder).stdout == again


def test_a_folder_that_is_not_a_demo_is_left_alone(tmp_path, cli):
    (tmp_path / "thesis.txt").write_text("mine")
    assert "not a demo" in cli("demo", tmp_path, status=1).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]
