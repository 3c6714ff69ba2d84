import typer
from typer.testing import CliRunner

from cadsearch.cli.main import app


def test_every_command_shows_an_example_of_itself():
    for name in typer.main.get_command(app).commands:
        assert f"Example: cadsearch {name}" in CliRunner().invoke(app, [name, "--help"]).output


def test_the_shell_completes_commands(cli):
    cli.environment = {
        "_CADSEARCH_COMPLETE": "complete_bash",
        "COMP_WORDS": "cadsearch sw",
        "COMP_CWORD": "1",
    }
    assert cli.run_apart().stdout.split() == ["sweep", "sweeps"]


def test_a_printed_space_can_be_swept_as_a_file(cli):
    from cadsearch.spec.space_files import load_space

    (cli.folder / "fpt-svm.yaml").write_text(cli.run("spaces", "fpt-svm").stdout)
    assert load_space(cli.folder / "fpt-svm.yaml") == load_space("fpt-svm")
    assert {"name", "description"} <= cli.json("spaces")[0].keys()


def test_names_in_a_file_cannot_style_or_steer_the_terminal(cli):
    (cli.folder / "odd.csv").write_text("patient_id,label,[red]x[/b],y\x1b[2J\na,1,1,1\nb,0,2,2\n")
    shown = cli.run("inspect", "odd.csv").stdout
    assert "[red]x[/b]" in shown
    assert "\x1b" not in shown


def test_inspect_shows_each_columns_kind_levels_and_gaps(cli):
    rows = "a,1,0.1,M,\nb,0,,m,\nc,0,7,F,\nd,0,2,,\n"
    (cli.folder / "kinds.csv").write_text(f"patient_id,label,x,sex,tbg\n{rows}")
    assert cli.json("inspect", "kinds.csv")["columns"] == [
        {"name": "x", "kind": "number", "gaps": 1, "levels": None, "range": [0.1, 7]},
        {"name": "sex", "kind": "category", "gaps": 1, "levels": {"M": 2, "F": 1}, "range": None},
        {"name": "tbg", "kind": "empty", "gaps": 4, "levels": None, "range": None},
    ]


def test_a_cohort_that_awaits_its_labels_can_be_inspected(cli):
    (cli.folder / "new.csv").write_text("patient_id,label,x\na,,1\nb,,2\n")
    found = cli.json("inspect", "new.csv")
    assert (found["patients"], found["positive_patients"], found["features"]) == (2, 0, 1)
    assert "no patient whose label is known" in found["warnings"][0]
