"""The OpenAPI file against the program. support/console.py checks each reply against it too."""

import json
import re

from jsonschema import Draft202012Validator

from support.console import OPENAPI, Console
from support.paths import ROOT


def described():
    return {
        (method.upper(), path): operation
        for path, operations in OPENAPI["paths"].items()
        for method, operation in operations.items()
        if method != "parameters"
    }


def resolved(item):
    if "$ref" not in item:
        return item
    _, _, kind, name = item["$ref"].split("/")
    return OPENAPI["components"][kind][name]


def parameters_of(operation):
    """The names as a route lists them, with [] after those that take many values."""
    schemas = {p["name"]: p["schema"] for p in map(resolved, operation.get("parameters", []))}
    if body := operation.get("requestBody"):
        schemas = resolved(body["content"]["application/json"]["schema"])["properties"]
    return {name + "[]" * (resolved(s).get("type") == "array") for name, s in schemas.items()}


def test_it_is_served_and_names_exactly_the_routes_and_their_parameters(make_walpost):
    console = Console(make_walpost())
    source = "".join(file.read_text() for file in ROOT.glob("src/console/*.c"))

    served = console.send("GET", "/api/openapi.json", headers={"Authorization": None})

    assert json.loads(served.text) == OPENAPI
    assert set(described()) == set(re.findall(r'\{"(GET|POST)",\s+"(/api/[^"]+)"', source))
    for (method, template), operation in described().items():
        path = re.sub(r"\{\w+}", "1", template.replace("{pipeline}", console.pipeline))
        hint = getattr(console, method.lower())(path, 400, unheard_of=1)["hint"]
        taken = set(hint.removeprefix("this route takes ").split()) - {"none"}
        assert taken == parameters_of(operation), template
    for schema in OPENAPI["components"]["schemas"].values():
        Draft202012Validator.check_schema(schema)
