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
`--split-seed`. `help()` and your editor show the types. In Python, errors and warnings name the
keywords. What is stored, such as a result's `warnings`, names the flags.

Bad input raises `cadsearch.InputError`, and any other failure
`cadsearch.CadsearchError`. Warnings go to the logger `cadsearch`, and `on_progress` is called
with the work done and its total.

These names, the flags and the JSON keys keep working in later
releases, unless the [changelog](../CHANGELOG.md) says otherwise. Other modules are internal."""

_ESTIMATOR = """```python
from sklearn.model_selection import GroupKFold, cross_val_score

model = cadsearch.ScreeningClassifier("screen", sensitivity=0.95)
model.fit(X, y, groups=patients)
model.result_  # what the promise rests on, and how many it clears
model.predict(new)  # 1 is review

cross_val_score(
    model, X, y, groups=patients, cv=GroupKFold(), params={"groups": patients}, scoring="roc_auc"
)
```

Give `groups` twice, as here: once for the splitter and once for `fit`. Each training part needs
enough sick patients for the promise. Score by `roc_auc` or `recall`, since accuracy is not the aim.

`y` must be 0 and 1, and a column of `X` may not have a role's name, such as `label`, `patient_id`
or `split`. For several candidates to a patient, or to learn from earlier visits, use `sweep`."""

_TABLE = "The table's options are [with the data formats](data.md#columns)."
_GROUPS = [
    each for each in (*options.SWEEP_OPTIONS, options.TrustOptions) if each is not TableLayout
]
_TITLES = {group: group.model_config["title"].lower() for group in _GROUPS} | {TableLayout: "table"}


def reference_text():
    public = {name: getattr(cadsearch, name) for name in sorted(cadsearch.__all__)}
    functions = [_function(name, each) for name, each in public.items() if inspect.isfunction(each)]
    parts = [_INTRODUCTION, "## Functions", *functions, *_estimator()]
    parts += ["## Options", _TABLE, _options()]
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
    bare = [x.replace(annotation=x.empty) for x in own.values() if x.name != "options"]
    bare += [inspect.Parameter("options", inspect.Parameter.VAR_KEYWORD)] * bool(groups)
    call = f"```python\n{name}{inspect.Signature(bare)} -> {returned}\n```"
    summary = _summary(function) + f" It takes these options: {', '.join(groups)}." * bool(groups)
    return "\n\n".join(filter(None, [f"### {name}", call, summary, _listed(function, "Args")]))


def _estimator():
    estimator = cadsearch.ScreeningClassifier
    names = ", ".join(f"`{name}`" for name in inspect.signature(estimator).parameters)
    parts = ["## ScreeningClassifier", f"{_prose(estimator)} They are {names}."]
    parts += [f"{_listed(estimator, 'Args')}\n{_listed(estimator, 'Attributes')}", _ESTIMATOR]
    for name in ("fit", "predict", "decision_function", "predict_proba"):
        method = getattr(estimator, name)
        parts += [f"### ScreeningClassifier.{name}", _prose(method), _listed(method, "Args")]
    return filter(None, parts)


def _listed(documented, title):
    """A section of a docstring, as a list."""
    section = re.search(rf"^{title}:\n((?: .*\n?)*)", inspect.getdoc(documented), re.MULTILINE)
    items = re.split(r"\n    (?=\S)", f"\n{section[1]}")[1:] if section else []
    shown = (each for each in items if "on_progress" not in each)
    return "\n".join(f"- `{_plain(each).replace(':', '`:', 1)}" for each in shown)


def _prose(documented):
    return _plain(inspect.getdoc(documented).partition("\n\nArgs:")[0])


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
