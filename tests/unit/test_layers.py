import ast

from helpers import ROOT

PACKAGE = ROOT / "acdc_exp"
# A part may import only from the parts of earlier lines.
LEVELS = """
    core
    data
    likelihoods
    operators
    estimation priors
    denoisers
    solvers
    training theory mmse
    engine
    tasks
    pipeline
    metrics
    config
    store
    report
    runs
    api cli
    __init__ __main__
"""
LEVEL_OF = {part: level for level, line in enumerate(LEVELS.splitlines()) for part in line.split()}
MODULES = sorted(file.relative_to(PACKAGE) for file in PACKAGE.rglob("*.py"))


def imports_of(module):
    nodes = list(ast.walk(ast.parse((PACKAGE / module).read_text(encoding="utf-8"))))
    assert not any(isinstance(node, ast.ImportFrom) and node.level for node in nodes)
    names = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    return names | {f"{n.module}.{alias.name}" for n in nodes if isinstance(n, ast.ImportFrom) for alias in n.names}


def part_of(module):
    return module.parts[0].removesuffix(".py")


def test_imports_point_one_way():
    used = {(module, name.split(".")[1]) for module in MODULES for name in imports_of(module) if "acdc_exp." in name}
    assert len(used) > 200
    assert not [(m, other) for m, other in used if other != part_of(m) and LEVEL_OF[other] >= LEVEL_OF[part_of(m)]]


def test_the_maths_knows_nothing_of_configuration_logging_or_metrics():
    for module in MODULES:
        if LEVEL_OF[part_of(module)] <= LEVEL_OF["pipeline"]:
            libraries = {name.split(".")[0] for name in imports_of(module)}
            assert not libraries & {"hydra", "omegaconf", "wandb", "pandas", "piq", "lpips"}, module
