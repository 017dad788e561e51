"""Settings as users write them: in a config file, or as `KEY=VALUE`."""

import re
from pathlib import Path
from typing import Any

import json5

from wattnas.errors import UserError, suggest
from wattnas.settings.denser_config import denser_settings, is_denser_config
from wattnas.settings.model import Settings, normalised

MAX_CHARACTERS = 200_000
"""The greatest length of a file that holds a grammar, a config or a phenotype."""
# After any comments, this matches a key outside braces, a [section], or the start of YAML.
_BARE_SETTING = re.compile(r"(?:\s|[#;].*)*+(?:[\w.-]+ *[:=]|\[[\w. -]+\]\s+\S|---|%YAML)")


def read_text(path: Path) -> str:
    """Return the text of a grammar, config or phenotype file."""
    file = path.expanduser() if path.parts[:1] == ("~",) else path
    try:
        with file.open(encoding="utf-8-sig") as stream:
            text = stream.read(MAX_CHARACTERS + 1)
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    if len(text) > MAX_CHARACTERS:
        raise UserError(f"{path} has over {MAX_CHARACTERS:,} characters. Is it the right file?")
    return text


def read_config(path: Path) -> dict[str, Any]:
    """Read a JSON config, ours or Fast-DENSER's. A grammar's path is relative to the config."""
    try:
        config = json5.loads(text := read_text(path), allow_duplicate_keys=False)
    except RecursionError:
        raise UserError(f"{path} has too many brackets within brackets.") from None
    except ValueError as error:
        if _BARE_SETTING.match(text):
            raise UserError(
                f"{path} looks like YAML, TOML or INI, which wattnas does not read. "
                'Write it as JSON, as in {"budget": "10m"}.'
            ) from None
        line, problem = re.findall(r"(?s)^(?:<string>(:\d+) )?(.*)", str(error))[0]
        raise UserError(
            f'{path}{line}: {problem}. It should be JSON, with straight "quotes" and // comments.'
        ) from None
    if not isinstance(config, dict):
        raise UserError(f'{path} should hold settings by name, as in {{"budget": "10m"}}.')
    if is_denser_config(config):
        return denser_settings(config, str(path))
    for key, value in config.items():
        if normalised(key) == "grammar" and isinstance(value, str):
            config[key] = Path(value) if value.startswith("~/") else path.parent / value
        if normalised(key) == "plugins" and value:
            raise UserError(f"{path} names plugins, but a config never runs code. Use --plugin.")
    return config


def read_assignment(text: str) -> tuple[str, Any]:
    """Return the key and the value of `KEY=VALUE`. The value is JSON, or else plain text."""
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise UserError(f"--set {text} should read KEY=VALUE, as in --set finalists=4.")
    key = normalised(key)
    if (name := key.partition(".")[0]) not in Settings.model_fields:
        raise UserError(f"There is no setting named {name}. {suggest(name, Settings.model_fields)}")
    try:
        return key, json5.loads(value)
    except (ValueError, RecursionError):
        return key, value
