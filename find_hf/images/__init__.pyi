from .augment import Augment as Augment, add_grain as add_grain
from .decoding import decode as decode, encode as encode, open_image as open_image, peek as peek
from .distortions import DISTORTIONS as DISTORTIONS, distort as distort
from .formats import FORMATS as FORMATS
from .inputs import ImageSource as ImageSource, stored_source as stored_source
from .photographs import NAMES as NAMES, photograph as photograph
from .provenance import ProvenanceReader as ProvenanceReader
