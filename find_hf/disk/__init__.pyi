from .atomic import replacing as replacing
from .cache import FileCache as FileCache
from .locking import only_run_in as only_run_in
