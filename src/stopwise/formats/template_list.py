"""A file of prompt templates."""

import json
from pathlib import Path
from typing import Any

import yaml

from stopwise.data.errors import InputError
from stopwise.formats.files import File
from stopwise.formats.yaml_text import parse_yaml


def read_templates(path: Path) -> Any:
    """Read a JSON or YAML list or mapping, or from any other file one template on each line."""
    ending, text = path.suffix.lower(), File(path).text
    try:
        if ending in (".json", ".yaml", ".yml"):
            templates = json.loads(text) if ending == ".json" else parse_yaml(text)
        else:
            templates = [line for line in text.splitlines() if line.strip()]
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        raise InputError(
            f"{path}: {' '.join(str(error).split())}. Put each template in quotes."
        ) from error
    if not isinstance(templates, list | dict) or not templates:
        raise InputError(f"{path}: it holds no list of templates. Give at least one.")
    texts = templates.values() if isinstance(templates, dict) else templates
    for number, template in enumerate(texts, 1):
        if not isinstance(template, str):
            raise InputError(f"{path}: template {number} is not text. Put it in quotes.")
    return templates
