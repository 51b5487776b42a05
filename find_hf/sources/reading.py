"""From one file to the images in it."""

from collections.abc import Callable, Iterator
from functools import partial

from xxhash import xxh3_128_hexdigest

from ..errors import ImageError
from ..images.formats import is_wanted
from ..images.inputs import check_length, faults_of_the_file, read_limited
from .containers import may_be_container, open_container
from .items import File, Item, Member, PassedOver, file_state
from .walking import is_image

# Whether the image at an address, in a state, needs no score.
IsDone = Callable[[str, str], bool]


def read(file: File, is_done: IsDone) -> Iterator[Item | PassedOver]:
    """A container that breaks off gets an error of its own, after the images that could be read."""
    if not may_be_container(file):
        yield from _single(file, is_done)
        return
    try:
        with open_container(file) as container:
            if container.kind:
                for member in container.members():
                    yield from _inside(file, member, is_done)
            elif file.state:
                yield from _single(file, is_done)
            else:
                yield from _inside(file, Member("", partial(read_limited, container.stream)), is_done)
    except ImageError as error:
        from .columns import NoImageColumn

        is_other_table = isinstance(error, NoImageColumn) and not file.is_named
        yield PassedOver.file(file.name) if is_other_table else Item(file.name, ImageError(str(error)))


def _single(file: File, is_done: IsDone) -> Iterator[Item | PassedOver]:
    if is_done(file.name, file.state):
        return
    if file.is_named or (is_wanted if file.hub else is_image)(file.name, videos=file.videos):
        yield Item(file.name, partial(_download, file) if file.hub else file.name, file.state)
    else:
        yield PassedOver.file(file.name)


def _download(file: File) -> bytes:
    assert file.hub
    check_length(file.hub.size)
    return file.hub.read(0, file.hub.size)


def _inside(file: File, member: Member, is_done: IsDone) -> Iterator[Item | PassedOver]:
    """An image has its container's state. In a stream its content stands for that, and a named file has its own."""
    if is_done(address := file.address(member.name), file.state):
        return
    try:
        with faults_of_the_file():
            content = member.read()
    except ImageError as error:
        yield Item(address, ImageError(str(error)))
        return
    if isinstance(content, str | bytes):
        state = str(file_state(content)) if isinstance(content, str) else file.state or xxh3_128_hexdigest(content)
        if not is_done(address, state):
            yield Item(address, content, state)
    elif content:
        yield content._replace(address=address)
