"""Two rules of the architecture that import-linter's layers do not check."""

import re
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

import slidescribe


def test_no_files_import_each_other_in_a_circle():
    graph = grimp.build_graph("slidescribe", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len([*TopologicalSorter(imports).static_order()]) == len(imports)


def test_no_two_classes_have_one_name():
    sources = (path.read_text(encoding="utf-8") for path in Path(slidescribe.__file__).parent.rglob("*.py"))
    names = Counter(name for source in sources for name in re.findall(r"^class (\w+)", source, re.MULTILINE))
    assert [name for name, count in names.items() if count > 1] == []
