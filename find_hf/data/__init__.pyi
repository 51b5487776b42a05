from .catalog import Catalog as Catalog, Purpose as Purpose
from .imageset import FEATURES as FEATURES, ImageSet as ImageSet, Row as Row
from .leaks import file_classifier as file_classifier, file_examples as file_examples, file_features as file_features
from .names import (
    EXTRA_PHOTOS as EXTRA_PHOTOS,
    GENIMAGE as GENIMAGE,
    generator_name as generator_name,
    printable as printable,
    table_order as table_order,
)
from .opening import open_data as open_data
from .spreadsheet import read_spreadsheet as read_spreadsheet
from .summary import summarise as summarise
