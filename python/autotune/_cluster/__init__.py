"""Tuning on a Ray cluster.

Imports point one way: command, api, spread, jobs, ray_tasks, node.
"""

from typing import Any

Result = dict[str, Any]
