"""A service's requirements, at the versions that are installed here and as Linux needs them."""

from collections.abc import Collection, Iterable
from importlib.metadata import PackageNotFoundError, packages_distributions, requires, version

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

_SERVICE = (
    *("av", "c2pa-python", "numpy", "pillow", "pillow-heif", "pylibjxl; platform_machine == 'x86_64'"),
    *("filelock", "lazy-loader", "openvino", "safetensors", "xxhash"),
    *("fastapi", "jinja2", "prometheus-client", "pydantic", "uvicorn"),
)
_PYTORCH = ("timm", "torch", "torchvision", "transformers")
_LINUX = {"sys_platform": "linux", "platform_system": "Linux", "os_name": "posix"}


def pinned_requirements(plugins: Collection[str], is_converted: bool) -> str:
    """A plugin may use all that find-hf or its own distribution requires."""
    wanted = [*_SERVICE, *(() if is_converted else _PYTORCH)]
    owners = {name for package in plugins for name in ("find-hf", *packages_distributions().get(package, []))}
    wanted += [line for owner in owners for line in requires(owner) or []]
    copied = {canonicalize_name(owner) for owner in owners}
    intel, arm = (_pins(wanted, _LINUX | {"platform_machine": machine}, copied) for machine in ("x86_64", "aarch64"))
    lines = [*intel & arm, *(f"{pin}; platform_machine == 'x86_64'" for pin in intel - arm)]
    lines += [f"{pin}; platform_machine == 'aarch64'" for pin in arm - intel]
    return "".join(f"{line}\n" for line in sorted(lines))


def _pins(wanted: Iterable[str], platform: dict[str, str], copied: Collection[str]) -> set[str]:
    """What only Linux needs is not installed on another system, and keeps the range that was asked for."""
    pins, seen, waiting = set(), set(), [(line, "") for line in wanted]
    while waiting:
        line, extra = waiting.pop()
        needed = Requirement(line)
        name = canonicalize_name(needed.name)
        if name in copied or (needed.marker and not needed.marker.evaluate(platform | {"extra": extra})):
            continue
        try:
            pins.add(f"{name}=={Version(version(name)).public}")
        except PackageNotFoundError:
            needed.marker = None
            pins.add(str(needed))
            continue
        for extra in ("", *needed.extras):
            if (name, extra) not in seen:
                seen.add((name, extra))
                waiting += [(line, extra) for line in requires(name) or []]
    return pins
