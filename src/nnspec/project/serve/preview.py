"""What the preview knows: one check of all variants, and the last good model of each.

Every message to a tab is worked out from those and holds the whole state, so a tab that opens
late or misses one is as right as any other. Only a draft, which comes ahead of the check, is not.
"""

from __future__ import annotations

import json
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import SimpleQueue

from nnspec.compiler.graph.checked import Model
from nnspec.compiler.language.loader import load_spec, locate
from nnspec.compiler.language.spec import Spec
from nnspec.compiler.resolve import Checked, resolve
from nnspec.compiler.resolve.model import Overrides
from nnspec.core.diagnostics import Diagnostic, NnspecError, Source, Span
from nnspec.project.serve.watching import Watched
from nnspec.project.targets import check_file
from nnspec.renderers.formats import Look
from nnspec.renderers.page import draft_data, draw_live_page, page_data, problem_data
from nnspec.renderers.page.calls import Json

SETTLE = 0.1  # seconds that an error must last; in mid-save a file may be missing or empty


class Preview:
    def __init__(self, spec: str, overrides: Overrides, look: Look) -> None:
        (self.path, self.variant), self.overrides, self.look = locate(spec), overrides, look
        self.folder = Path.cwd()
        self.files = Watched(self.folder)
        self.spec: Spec | None = None  # the latest, if it could be read
        self.checked = Checked([], [])
        self.variants: list[str] = []  # of the last spec that could be read
        self.models: dict[str, Model] = {}  # the last good one of each variant
        self.drawn: dict[str, tuple[Model, Json]] = {}
        self.tabs: dict[SimpleQueue[str], str | None] = {}  # with the variant that each asks for
        self.lock = threading.Lock()

    def watch(self, announce: Callable[[list[Diagnostic], str | None], None]) -> None:
        """Checks the spec now and on every save.

        `announce` gets the diagnostics, and the reason if a good spec cannot be drawn as asked.
        """
        while True:
            with self.lock:
                settled = self._refresh()
                refusal = self._state(None).get("error") if settled else None
            if settled:
                announce(self.checked.diagnostics, refusal)
            self.files.wait()

    def page(self) -> str:
        with self.lock:
            return draw_live_page(self._state(None), self.look.theme)

    @contextmanager
    def listening(self, variant: str | None) -> Iterator[SimpleQueue[str]]:
        """The messages for one tab, starting with the present state."""
        messages = SimpleQueue[str]()
        with self.lock:
            messages.put(json.dumps(self._state(variant)))
            self.tabs[messages] = variant
        try:
            yield messages
        finally:
            with self.lock:
                del self.tabs[messages]

    def _refresh(self) -> bool:
        """Whether the outcome stands. If not, a file has changed again."""
        spec, checked = self._check()
        if checked.failed:
            time.sleep(SETTLE)
            if self.files.changed():
                return False
        self.spec, self.checked = spec, checked
        if spec:
            self.variants = list(spec.variants) if spec.graph else []
        models = self.models | {model.variant: model for model in checked.models}
        if checked.models:  # until then, a renamed variant's poster is the best that there is
            models = {name: models[name] for name in self.variants if name in models}
        self.models = models
        self.drawn = {name: drawn for name, drawn in self.drawn.items() if name in models}
        for messages, variant in reversed(self.tabs.items()):
            messages.put(json.dumps(self._state(variant)))
        return True

    def _check(self) -> tuple[Spec | None, Checked]:
        spec: Spec | None = None
        drafted: list[Model] = []  # while they are held, the check does not resolve them again

        def load(path: Path) -> Spec:
            nonlocal spec
            spec = load_spec(path, self.files.add)
            drafted.extend(self._send_drafts(spec))
            return spec

        self.files = Watched(self.folder)
        self.files.add(self.path)
        with suppress(OSError):
            os.chdir(self.folder)  # git may have deleted it, and made another of its name
        try:
            checked = check_file(self.path, None, self.overrides, load)
        except OSError as error:
            span = Span(Source(str(self.path), b""))
            message = f"cannot read {self.folder}: {error.strerror}"
            checked = Checked([], [Diagnostic(span, "file-not-found", message)])
        return spec, checked

    def _send_drafts(self, spec: Spec) -> Iterator[Model]:
        """Sends each tab its new picture before the other variants are checked."""
        if self.look.view == "family":  # it is made from them all
            return
        shown = {messages: self._shown(variant) for messages, variant in self.tabs.items()}
        for variant in dict.fromkeys(filter(None, reversed(shown.values()))):
            rows = [sibling.variant for sibling in self.models[variant].siblings()]
            with suppress(NnspecError):  # the check reports it
                model = resolve(spec, variant, self.overrides)
                draft = draft_data(model, self.look.view, self.look.panel, self.look.theme, rows)
                message = json.dumps({"draft": draft})
                for messages in (tab for tab in shown if shown[tab] == variant):
                    messages.put(message)
                time.sleep(0.001)  # or the tabs' threads wait their turn behind the check
                yield model

    def _shown(self, wanted: str | None) -> str | None:
        """The variant that a tab asks for if it has a poster, or else another that has."""
        choices = (wanted, self.variant, *self.models)
        return next((name for name in choices if name in self.models), None)

    def _state(self, wanted: str | None) -> Json:
        good = {model.variant for model in self.checked.models}
        state: Json = {
            "problems": problem_data(self.checked.diagnostics, self.spec),
            "variants": self.variants,
            "broken": [name for name in self.variants if name not in good],
            "wanted": wanted or self.variant,
        }
        variant = self._shown(wanted)
        try:
            if variant is not None:
                self._draw(self.models[variant])
            elif self.spec and not self.checked.failed:
                resolve(self.spec)  # says why a file of blocks has no poster
        except NnspecError as error:
            state["error"] = str(error)
        if variant in self.drawn:
            model, state["data"] = self.drawn[variant]
            state["stale"] = model not in self.checked.models
        return state

    def _draw(self, model: Model) -> None:
        if model.variant not in self.drawn or self.drawn[model.variant][0] is not model:
            look = self.look
            data = page_data(model, look.view, look.panel, look.theme, all_variants=False)
            self.drawn[model.variant] = model, data
