"""No file imports itself by way of others, even from inside a function."""

from graphlib import TopologicalSorter

import grimp


def test_the_files_form_no_circle():
    graph = grimp.build_graph("rankgauge", exclude_type_checking_imports=True, cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    order = list(TopologicalSorter(imports).static_order())  # Raises with the circle, if any.
    assert order.index("rankgauge.scoring.plan") < order.index("rankgauge.evaluation.evaluate")
