import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import loky
import pytest

from mlp_research import UserError
from mlp_research.protocol.dispatch import Dispatcher


def worker_names(affinities):
    gate = threading.Event()

    def job():
        gate.wait()
        time.sleep(0.002)
        return threading.current_thread().name

    with ThreadPoolExecutor(1, "a") as a, ThreadPoolExecutor(1, "b") as b:
        dispatcher = Dispatcher([lambda: a, lambda: b])
        futures = [dispatcher.submit(job, affinity) for affinity in affinities]
        gate.set()
        return [future.result(10) for future in futures]


def test_like_jobs_keep_to_one_worker_while_there_is_other_work():
    names = worker_names("xyyxxxyy" * 10)
    assert len(set(zip("xyyxxxyy", names, strict=False))) == 2


def test_no_worker_idles_for_want_of_a_like_job():
    assert len(set(worker_names("x" * 10))) == 2


def test_a_jobs_error_reaches_its_caller():
    with ThreadPoolExecutor(1) as worker, pytest.raises(ZeroDivisionError):
        Dispatcher([lambda: worker]).submit(lambda: 1 / 0, None).result(10)


def test_a_dead_worker_is_replaced_and_its_job_repeated(tmp_path):
    def die_twice():
        (tmp_path / str(os.getpid())).touch()
        return "done" if len(list(tmp_path.iterdir())) > 2 else os._exit(1)

    dispatcher = Dispatcher([lambda: loky.ProcessPoolExecutor(1)])
    assert dispatcher.submit(die_twice, None).result(60) == "done"
    with pytest.raises(UserError, match="died 3 times"):
        dispatcher.submit(lambda: os._exit(1), None).result(60)
    for worker in dispatcher.stop():
        worker.shutdown()


def test_a_lack_of_memory_is_named():
    with ThreadPoolExecutor(1) as worker, pytest.raises(UserError, match="out of memory"):
        Dispatcher([lambda: worker]).submit(lambda: bytearray(2**60), None).result(10)
