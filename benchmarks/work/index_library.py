"""Parses part of Python's own library, and round-trips an index of its names through JSON."""
import ast
import collections
import json
from pathlib import Path

index: dict[str, list[tuple[str, int]]] = collections.defaultdict(list)
for path in sorted(Path(json.__file__).parents[1].glob("[a-f]*.py")):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Name):
            index[node.id].append((path.name, node.lineno))
print(len(json.loads(json.dumps(index, indent=1))))
