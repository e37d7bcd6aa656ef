"""Which names a spec may use. Only names that pass here reach generated code unescaped."""

from __future__ import annotations

import keyword
import re

from nnspec.compiler.language.document import QUOTE_HINT, Scalar
from nnspec.compiler.language.keys import NODE_KEYS
from nnspec.core.diagnostics import Fault

# The attributes of an nn.Module, which a sublayer cannot be named after.
MODULE_ATTRIBUTES = frozenset(
    """add_module apply bfloat16 buffers call_super_init children compile cpu cuda double
    dump_patches eval extra_repr float forward get_buffer get_extra_state get_parameter
    get_submodule half ipu load_state_dict modules mtia named_buffers named_children
    named_modules named_parameters parameters register_backward_hook register_buffer
    register_forward_hook register_forward_pre_hook register_full_backward_hook
    register_full_backward_pre_hook register_load_state_dict_post_hook
    register_load_state_dict_pre_hook register_module register_parameter
    register_state_dict_post_hook register_state_dict_pre_hook requires_grad_ set_extra_state
    set_submodule share_memory state_dict to to_empty train training type xpu zero_grad""".split()  # noqa: SIM905
)
IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,99}")
# Spec and variant names become file names.
FILE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")


def checked_name(scalar: Scalar, kind: str) -> str:
    """The name of a `block`, `param`, `input`, `output`, `node`, `spec` or `variant`."""
    name = scalar.text

    def refuse(why: str, hint: str | None = None) -> Fault:
        return Fault("bad-name", f"`{name[:60]}` cannot name this {kind}: {why}", scalar.span, hint)

    if kind in ("spec", "variant"):
        if not FILE_NAME.fullmatch(name):
            why = "it names generated files; `title` takes any text"
            raise refuse("use ASCII letters, digits, `_`, `-` and `.`", why)
        return name
    if not IDENTIFIER.fullmatch(name):
        hint = None
        if "-" in name:
            hint = f"write `{name.replace('-', '_')}`"
        elif ":" in name:
            hint = "put a space after the colon"
        elif " " in name:
            hint = QUOTE_HINT
        raise refuse("use ASCII letters, digits and `_`, starting with a letter", hint)
    if kind == "block" and not name[0].isupper():
        raise refuse("blocks start upper-case", f"write `{name[0].upper()}{name[1:]}`")
    if kind not in ("block", "output") and not name[0].islower():
        raise refuse(f"{kind}s start lower-case", f"write `{name[0].lower()}{name[1:]}`")
    if keyword.iskeyword(name) or name in ("true", "false", "none"):
        raise refuse("it is a reserved word")
    if kind == "node" and name in MODULE_ATTRIBUTES:
        raise refuse("every nn.Module has an attribute of that name")
    if kind == "param" and (name in ("i", "variant") or name in NODE_KEYS):
        raise refuse("the language gives it a meaning of its own")
    return name
