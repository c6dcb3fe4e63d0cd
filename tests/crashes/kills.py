"""Kills writers and compactions. Every acknowledged batch must survive, and none in part."""

import random
import tempfile
import threading
import time

from ledger import Ledger, check_file, kill

ROUNDS = 6
KILLS_A_ROUND = 40


def kill_while_writing(ledger):
    """The server compacts a few times a second meanwhile."""
    server, port = ledger.serve()
    stop = threading.Event()

    def client():
        while not stop.is_set() and ledger.send(port):
            time.sleep(0.005)

    clients = [threading.Thread(target=client) for _ in range(3)]
    for thread in clients:
        thread.start()
    time.sleep(random.uniform(0, 0.3))
    killed = kill(server)
    stop.set()
    for thread in clients:
        thread.join()
    return killed


def kill_while_stopping(ledger):
    """A clean stop compacts everything."""
    server, port = ledger.serve()
    assert ledger.send(port) == 204
    server.terminate()
    time.sleep(random.uniform(0, 0.2) ** 2)
    return kill(server)


def kill_while_importing(ledger):
    """An import compacts after its commit."""
    number, process = ledger.start_import()
    time.sleep(random.uniform(0, 0.2) ** 2)
    killed = kill(process)
    if not killed:
        assert process.returncode == 0
        ledger.acknowledged.add(number)
    return killed


def survive_kills():
    kills = {kill_while_writing: 0, kill_while_stopping: 0, kill_while_importing: 0}
    batches = 0
    for finished in range(ROUNDS):
        with tempfile.TemporaryDirectory() as directory:
            ledger = Ledger(directory)
            while sum(kills.values()) < (finished + 1) * KILLS_A_ROUND:
                way = random.choice(list(kills))
                kills[way] += way(ledger)
                ledger.check()
            check_file(directory)
            batches += len(ledger.acknowledged)
    print(f"{batches} batches whole after", ", ".join(f"{count} x {way.__name__}" for way, count in kills.items()))


random.seed(1)
survive_kills()
