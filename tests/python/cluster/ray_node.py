"""One node of a Ray cluster that stays on loopback: `ray_node.py GPUS [HEAD_ADDRESS]`.

It prints the cluster's address, and lives until its standard input closes.
"""

import os
import sys
from unittest import mock

from ray._private.node import Node
from ray._private.parameter import RayParams
from ray._private.services import wait_for_node

# Without this, Ray binds the address through which it would reach a public DNS server.
assert os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == "0"

gpus, head_address = int(sys.argv[1]), sys.argv[2] if len(sys.argv) > 2 else None
quick_to_miss_a_node = {
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 200,
    "health_check_failure_threshold": 5,
}
parameters = RayParams(
    node_ip_address="127.0.0.1",
    gcs_address=head_address,
    num_cpus=2,
    num_gpus=gpus,
    resources={"TPU": 0},  # Ray asks a cloud's metadata server about any that it finds
    object_store_memory=80 << 20,
    include_dashboard=False,
    include_log_monitor=False,
    no_monitor=True,
    node_manager_port=0,
    min_worker_port=0,
    max_worker_port=0,
    dashboard_agent_listen_port=0,
    _system_config=None if head_address else quick_to_miss_a_node | {"enable_worker_prestart": False},
)
# Even with the dashboard and usage statistics off, the API server asks metadata servers which cloud it is in.
with mock.patch.object(Node, "start_api_server"):
    node = Node(parameters, head=head_address is None, shutdown_at_exit=True, spawn_reaper=True)
wait_for_node(node.gcs_address, node.plasma_store_socket_name)
print(node.gcs_address, node.all_processes["raylet"][0].process.pid, flush=True)
sys.stdin.read()
