import tomllib


def test_every_package_is_listed_for_the_wheel(pytestconfig):
    root = pytestconfig.rootpath
    listed = tomllib.loads((root / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {
        ".".join(file.parent.relative_to(root).parts) for file in root.glob("cadsearch/**/*.py")
    }
    assert set(listed) == found | {"cadsearch.search_spaces"}
