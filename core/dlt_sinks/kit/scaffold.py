"""Write a new plugin's package."""

import re
import shutil
import unicodedata
from importlib.resources import files
from pathlib import Path
from string import Template

from dlt_sinks.errors import ConfigError
from dlt_sinks.plugin import installed

_TEMPLATES = {
    "pyproject.toml": "pyproject.toml.txt",
    "README.md": "README.md.txt",
    "dlt_sinks_$name/__init__.py": "plugin.py.txt",
    "tests/test_conformance.py": "test_conformance.py.txt",
}


def sink_name(title: str) -> str:
    """`My Service` is `my_service`: fit for a module, a TOML section and a variable's name."""
    letters = unicodedata.normalize("NFKD", title.casefold())
    words = re.findall(r"[^\W_]+", "".join(c for c in letters if not unicodedata.combining(c)))
    name = "_".join(words).removeprefix("dlt_sinks_")
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,59}", name):
        raise ConfigError(
            f"{title!r} cannot name a sink. Start with a letter, and use up to 60 Latin letters, "
            "digits and spaces, as in 'My Service'."
        )
    return name


def new_plugin(title: str, parent: str | Path = ".") -> Path:
    """Write an installable plugin into a new directory under `parent`, and return that."""
    name = sink_name(title)
    package = f"dlt-sinks-{name.replace('_', '-')}"
    root = Path(parent, package)
    if root.exists() or root.is_symlink():
        raise ConfigError(f"{root} exists, and was left as it is. Move it, or choose another name.")
    if name in installed():
        raise ConfigError(f"A sink named {name!r} is already installed. Choose another name.")
    words = name.title().split("_")
    names = {
        "name": name,
        "upper": name.upper(),
        "package": package,
        "title": " ".join(words),
        "camel": "".join(words),
    }
    try:
        root.mkdir(parents=True)
        try:
            _write(root, names)
        except OSError:
            shutil.rmtree(root, ignore_errors=True)  # half a package would block the next try
            raise
    except OSError as error:
        raise ConfigError(f"Cannot write {root}: {error.strerror}.") from error
    return root


def _write(root: Path, names: dict[str, str]) -> None:
    for place, template in _TEMPLATES.items():
        text = (files("dlt_sinks.kit") / "templates" / template).read_text("utf-8")
        path = root / Template(place).substitute(names)
        path.parent.mkdir(exist_ok=True)
        path.write_text(Template(text).substitute(names), "utf-8")
