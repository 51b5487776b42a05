from .backbone_names import BACKBONES as BACKBONES, short_name as short_name, timm_name as timm_name
from .base import Recipe as Recipe, Settings as Settings, Share as Share
from .finetune import FineTuneRecipe as FineTuneRecipe
from .probe import ProbeRecipe as ProbeRecipe, ProbeSettings as ProbeSettings
from .reading import parse_overrides as parse_overrides, stored_recipe as stored_recipe
