"""Workers add up their ranks over TCP, with nothing but the standard library.

muster run --num-nodes 4 -- python3 examples/sum_ranks.py
"""

import os
import socket
import time

RANK = int(os.environ["MUSTER_RANK"])
WORLD_SIZE = int(os.environ["MUSTER_WORLD_SIZE"])
LEADER = (os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))


def lead(value: int) -> int:
    """Collects a value from every other worker, and sends each the total."""
    with socket.create_server(("", LEADER[1])) as server:
        peers = [server.accept()[0].makefile("rw") for _ in range(WORLD_SIZE - 1)]
    total = value + sum(int(peer.readline()) for peer in peers)
    for peer in peers:
        print(total, file=peer, flush=True)
    return total


def join(value: int) -> int:
    """Sends a value to rank 0, which may not be listening yet, and returns the total."""
    deadline = time.monotonic() + 120
    while True:
        try:
            leader = socket.create_connection(LEADER).makefile("rw")
            break
        except OSError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)
    print(value, file=leader, flush=True)
    return int(leader.readline())


if __name__ == "__main__":
    total = lead(RANK) if RANK == 0 else join(RANK)
    print(f"worker {RANK} of {WORLD_SIZE}: the ranks add up to {total}")
