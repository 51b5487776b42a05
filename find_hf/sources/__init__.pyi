from .items import INSIDE as INSIDE
from .scan import Scan as Scan
