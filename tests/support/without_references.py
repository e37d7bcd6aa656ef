"""A pytest plugin for `make test-lowest`, which skips the tests of libraries that it lacks.

Only that target loads it. Anywhere else, a missing reference is a failure.
"""

import pytest

ABSENT = {
    "build",
    "libreyolo",
    "monai",
    "playwright",
    "skimage",
    "timm",
    "torchview",
    "transformers",
}


def absent_library(error):
    while error is not None:
        if isinstance(error, ModuleNotFoundError) and error.name in ABSENT:
            return error.name
        error = error.__cause__
    return None


def skip_if_absent(report, call, node):
    if call.excinfo and (name := absent_library(call.excinfo.value)):
        report.outcome, report.longrepr = "skipped", (str(node.path), 0, f"needs {name}")
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    report = yield
    return skip_if_absent(report, report.call, collector) if report.failed else report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    return skip_if_absent((yield), call, item)
