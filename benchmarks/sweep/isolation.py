"""Runs a job in a forked child, so that a crash, a hang or a leak costs only that model."""

import multiprocessing
import os
import resource
import signal
import sys


def isolated(job, seconds, gigabytes, folder):
    """Merges the dicts that `job` yields. `seconds` are of CPU time, which a busy machine spares."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_run, args=(job, sender, seconds, gigabytes, folder))
    child.start()
    sender.close()
    found = {}
    try:
        while receiver.poll(10 * seconds):  # a child that sleeps uses no CPU time
            found |= receiver.recv()
        child.kill()
    except EOFError:
        pass
    child.join()
    if child.exitcode == -signal.SIGXCPU:
        found["error"] = f"no answer in {seconds} s"
    elif child.exitcode:
        found["error"] = f"the process ended with status {child.exitcode}"
    return found


def _run(job, sender, seconds, gigabytes, folder):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds + 5))
    resource.setrlimit(resource.RLIMIT_DATA, (gigabytes << 30, gigabytes << 30))
    os.chdir(folder)
    silence = os.open(os.devnull, os.O_WRONLY)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(silence, stream.fileno())
    sys.addaudithook(_stay_offline)
    for facts in job():
        sender.send(facts)


def _stay_offline(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise RuntimeError("it needs a download")
