from .assessment import from_pixels as from_pixels
from .detector import Detector as Detector, LazySource as LazySource
from .devices import pick_device as pick_device, pick_precision as pick_precision
from .preparing import one_large_at_a_time as one_large_at_a_time
from .processes import Processes as Processes
from .rows import FORMULA_START as FORMULA_START, csv_line as csv_line, unescaped as unescaped
from .runtimes.base import Output as Output, usable_cores as usable_cores
from .runtimes.pytorch import TorchRuntime as TorchRuntime
