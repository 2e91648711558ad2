"""Imports run one way, and vector widths stay inside the compiled layer."""

import ast
import re
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

ROOT = Path(__file__).parent.parent
# A module may import from its own package, and from any on an earlier line.
LAYERS = [
    ["compiled", "datasets"],
    ["engine"],
    ["gaussians"],
    ["trellis"],
    ["distributions"],
    ["fitting"],
    ["kernels", "markov", "reading"],
    ["mixture", "hmm", "rbf", "mlp"],
    ["vhmm"],
    ["spectrum", "plots", "base", "stats", "utils"],
    ["io", "warming"],
    ["selection"],
    ["bench"],
]
LEVELS = {package: level for level, packages in enumerate(LAYERS) for package in packages}
VECTOR_WORDS = re.compile(r"(?i)(^|[._])(simd|tiles?|lanes?|vectors|padding|padded|narrow|wide)\b")


def module_name(path):
    name = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    return re.sub("^bench", "fastkernels_bench", name)


MODULES = {
    module_name(path): path
    for folder in ("fastkernels", "bench")
    for path in (ROOT / folder).rglob("*.py")
}


def imported_names(module):
    """Dotted names, from imports at any depth: inside functions, and for type checking, too."""
    path = MODULES[module]
    package = module if path.stem == "__init__" else module.rpartition(".")[0]
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{source}.{alias.name}" for alias in node.names)


IMPORTS = [
    (module, name)
    for module in MODULES
    for name in imported_names(module)
    if name.startswith("fastkernels")
]


def home(name):
    return name if name in MODULES else name.rpartition(".")[0]


def package_of(module):
    return "bench" if module.startswith("fastkernels_bench") else module.split(".")[1]


def test_imports_run_down_the_layers():
    # The top module imports nothing until a name is used.
    edges = [(module, home(name)) for module, name in IMPORTS if home(name) != "fastkernels"]
    assert {package_of(module) for module in MODULES.keys() - {"fastkernels"}} <= LEVELS.keys()
    assert not any(module == "fastkernels" for module, _ in edges)
    upward = [
        f"{module} imports {target}"
        for module, target in edges
        if package_of(module) != package_of(target)
        and LEVELS[package_of(target)] >= LEVELS[package_of(module)]
    ]
    assert upward == []


def test_there_is_no_cycle():
    graph = TopologicalSorter()
    for module, name in IMPORTS:
        graph.add(module, home(name))
    assert len(list(graph.static_order())) > 100  # A cycle raises an error that lists it.


def test_vector_widths_stay_in_the_compiled_layer():
    leaks = [
        f"{module} imports {name}"
        for module, name in IMPORTS
        if name.startswith("fastkernels.compiled.")
        and package_of(module) != "compiled"
        and VECTOR_WORDS.search(name)
    ]
    assert leaks == []
