"""Writes the JSON Schemas from the models that read those files: `python -m corpus.schemas.generate`."""

import json
from pathlib import Path

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema

from corpus.dataset.manifest import Manifest
from corpus.formats.fields_file import FieldsFile
from corpus.subsets.request import RequestFile

MODELS: dict[str, type[BaseModel]] = {"fields": FieldsFile, "request": RequestFile, "manifest": Manifest}


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def generate_schemas() -> dict[Path, str]:
    """Gives the text that each schema's file should have."""
    files = {}
    for name, model in MODELS.items():
        schema = {"$schema": _Untitled.schema_dialect, **model.model_json_schema(schema_generator=_Untitled)}
        files[Path(__file__).with_name(f"{name}.schema.json")] = json.dumps(schema, indent=2) + "\n"
    return files


if __name__ == "__main__":
    for path, text in generate_schemas().items():
        path.write_text(text, encoding="utf-8")
