import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "sacup"
ARCHITECTURE_PAGE = (ROOT / "docs/architecture.md").read_text()
LAYER_DESCRIPTIONS = dict(re.findall(r"(?m)^  (\w+)/ +(.*)", ARCHITECTURE_PAGE))
LAYERS = list(LAYER_DESCRIPTIONS)
MODULES = [path for path in sorted(PACKAGE.rglob("*.py")) if path.parent != PACKAGE or path.stem[0] != "_"]


def list_imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def list_subpackages(directory):
    return {path.parent.name for path in directory.glob("*/__init__.py")}


def get_layer_index(name):
    """The top-level modules share the lowest layer with `io`."""
    return LAYERS.index(name if name in LAYERS else "io")


def get_module_layer_index(path):
    return get_layer_index(path.relative_to(PACKAGE).parts[0])


def test_architecture_page_lists_every_package():
    assert set(LAYERS) == list_subpackages(PACKAGE)
    for layer, description in LAYER_DESCRIPTIONS.items():
        assert set(re.findall(r"(\w+)/", description)) == list_subpackages(PACKAGE / layer)


def test_packages_import_only_lower_layers():
    violations = [
        f"{path.relative_to(PACKAGE)} imports {'.'.join(name)}"
        for path in MODULES
        for name in list_imports(path)
        if name[0] == "sacup" and get_layer_index(name[1]) < get_module_layer_index(path)
    ]
    assert not violations


@pytest.mark.parametrize(
    ("library", "lowest_layer"),
    [("hydra", "cli"), ("omegaconf", "cli"), ("pytorch_lightning", "models"), ("wandb", "results")],
)
def test_framework_is_not_imported_below_its_layer(library, lowest_layer):
    importers = [path for path in MODULES if any(name[0] == library for name in list_imports(path))]
    assert max(map(get_module_layer_index, importers)) <= get_layer_index(lowest_layer)


def test_library_import_loads_no_framework():
    program = "import sys; from sacup import SACuP, SyntheticStream; SACuP(); print(*sys.modules)"
    process = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert not {"hydra", "omegaconf", "pytorch_lightning", "wandb"} & set(process.stdout.split())
