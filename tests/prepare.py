"""Fetches and builds what the tests keep between runs: a guest has no network, and a test has a time limit."""

from concurrent.futures import ThreadPoolExecutor

from tests.runtimes import emulators
from tests.runtimes.engines import runtimes
from tests.support.engine import Engine
from tests.support.guest_systems import SYSTEMS


def build_images():
    with Engine().shared() as engine:
        engine.image("tiny")
        engine.image("developer")


if __name__ == "__main__":
    with ThreadPoolExecutor() as pool:
        for job in [pool.submit(each) for each in (build_images, runtimes, emulators.files, SYSTEMS["6.1"].files)]:
            job.result()
