"""The API reference, docs/api.md, made from the docstrings and the options' own descriptions."""

import inspect
import re
from pathlib import Path

import cadsearch
from cadsearch.data.layout import TableLayout
from cadsearch.spec import options

REFERENCE = Path(cadsearch.__file__).parents[1] / "docs" / "api.md"

_INTRODUCTION = """# API reference

This page is made from the docstrings. Each keyword is also a flag, so `split_seed=` is
`--split-seed`. `help()` and your editor show the types.

Bad input raises `cadsearch.InputError`, and any other failure
`cadsearch.CadsearchError`. Warnings go to the logger `cadsearch`, and `on_progress` is called
with the work done and its total.

These names, the flags and the JSON keys keep working in later
releases, unless the [changelog](../CHANGELOG.md) says otherwise. Other modules are internal."""

_TABLE = "The table's options are [with the data formats](data.md#flags)."
_GROUPS = [
    each for each in (*options.SWEEP_OPTIONS, options.TrustOptions) if each is not TableLayout
]
_TITLES = {group: group.model_config["title"].lower() for group in _GROUPS} | {TableLayout: "table"}


def reference_text():
    public = {name: getattr(cadsearch, name) for name in sorted(cadsearch.__all__)}
    functions = [_function(name, each) for name, each in public.items() if inspect.isfunction(each)]
    parts = [_INTRODUCTION, "## Functions", *functions, "## Options", _TABLE, _options()]
    for module in (cadsearch.metrics, cadsearch.models):
        rows = [f"| `{name}` | {_summary(getattr(module, name))} |" for name in module.__all__]
        parts += [f"## {module.__name__}", "\n".join(["| Name | Is |", "|---|---|", *rows])]
    return "\n\n".join(parts) + "\n"


def _function(name, function):
    everything = inspect.signature(function)
    own = inspect.signature(function.__wrapped__).parameters
    shared = everything.parameters.keys() - own
    groups = [title for group, title in _TITLES.items() if shared & group.model_fields.keys()]
    returned = getattr(everything.return_annotation, "__name__", "None")
    listed = re.search(r"^Args:\n((?: .*\n?)*)", function.__doc__, re.MULTILINE)
    described = re.split(r"\n    (?=\S)", f"\n{listed[1]}")[1:] if listed else []
    arguments = [
        f"- `{_plain(each).replace(':', '`:', 1)}"
        for each in described
        if "on_progress" not in each
    ]
    bare = [x.replace(annotation=x.empty) for x in own.values() if x.name != "options"]
    bare += [inspect.Parameter("options", inspect.Parameter.VAR_KEYWORD)] * bool(groups)
    call = f"```python\n{name}{inspect.Signature(bare)} -> {returned}\n```"
    summary = _summary(function) + f" It takes these options: {', '.join(groups)}." * bool(groups)
    return "\n\n".join(filter(None, [f"### {name}", call, summary, "\n".join(arguments)]))


def _options():
    rows = ["| Group | Keyword | Default | Meaning |", "|---|---|---|---|"]
    for group in _GROUPS:
        for place, (name, field) in enumerate(group.model_fields.items()):
            is_shown = type(field.default) in (int, float, str) or field.default is True
            default = field.default if is_shown else ""
            title = "" if place else group.model_config["title"]
            rows.append(f"| {title} | `{name}` | {default} | {field.description} |")
    return "\n".join(rows)


def _summary(documented):
    return _plain(inspect.getdoc(documented).partition("\n\n")[0])


def _plain(text):
    return " ".join(text.split()).replace("``", "`").replace("|", r"\|")
