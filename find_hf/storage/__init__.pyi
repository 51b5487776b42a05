from .figures import Figures as Figures, write_figures as write_figures
from .licensing import PLOT_FILE as PLOT_FILE
from .loading import load_model as load_model
from .locating import (
    CONFIG_FILE as CONFIG_FILE,
    DEFAULT as DEFAULT,
    HEAD_FILE as HEAD_FILE,
    MODEL_FILES as MODEL_FILES,
    RELEASED as RELEASED,
    StoredModel as StoredModel,
    read_config as read_config,
    resolve_model as resolve_model,
    shipped_names as shipped_names,
)
from .openvino_core import core as core, ov as ov
from .quiet import no_progress_bars as no_progress_bars
from .released import Released as Released, Weights as Weights, renamed as renamed
from .releases import find_release as find_release, folder_of as folder_of
