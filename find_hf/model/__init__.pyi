from .image_processing_find import FindImageProcessor as FindImageProcessor
from .pixels_find import to_rgb as to_rgb
from .records_find import RecordsFollowWeights as RecordsFollowWeights, weights_digest as weights_digest
from .views_find import crop_or_mirror as crop_or_mirror
